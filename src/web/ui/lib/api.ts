// The browser's client for the HTTP API.
const KEY_STORAGE_NAME = "gitmoot-key";

export class ApiError extends Error {
  /** 0 when the daemon could not be reached. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const embedded = document.getElementById("snapshot")?.textContent;
const snapshot: Record<string, unknown> | undefined = embedded ? JSON.parse(embedded) : undefined;

/** True in an exported file, which is read-only and embeds its API responses in `snapshot`. */
export const isOffline: boolean = snapshot !== undefined;

/** Stores the sign-in key in localStorage, and removes the used `login` code from the URL. */
export function finishSignIn(): void {
  const meta = document.querySelector<HTMLMetaElement>(`meta[name=${KEY_STORAGE_NAME}]`);
  if (meta) localStorage.setItem(KEY_STORAGE_NAME, meta.content);
  meta?.remove();
  const url = new URL(location.href);
  url.searchParams.delete("login");
  history.replaceState(null, "", url);
}

/** For EventSource and WebSocket, which cannot send the key in a header. The key is invalid without the cookie. */
export function buildUrlWithKey(path: string): string {
  return `${location.origin}/api/v1/${path}?key=${localStorage.getItem(KEY_STORAGE_NAME)}`;
}

export async function sendRequest(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = { "x-gitmoot-key": localStorage.getItem(KEY_STORAGE_NAME) ?? "" };
  const response = await fetch(`/api/v1/${path}`, { ...init, headers }).catch(() => {
    throw new ApiError(0, "The daemon does not answer. Start it with gitmoot daemon start.");
  });
  if (!response.ok) throw new ApiError(response.status, (await response.json()).error);
  return response;
}

export async function getJson<T>(path: string): Promise<T> {
  if (!snapshot) return (await sendRequest(path)).json();
  if (Object.hasOwn(snapshot, path)) return snapshot[path] as T;
  throw new ApiError(404, "This is not part of the export.");
}

export async function postJson<T>(path: string, body: object = {}): Promise<T> {
  return (await sendRequest(path, { method: "POST", body: JSON.stringify(body) })).json();
}

export async function downloadFile(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await sendRequest(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
