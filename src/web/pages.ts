// The dashboard's HTML and its assets. The page contains no data: it fetches that from the API.
import { Hono } from "hono";
import { html } from "hono/html";
import type { HtmlEscapedString } from "hono/utils/html";
import type { AccessControl } from "./access.ts";
import { loadBundle } from "./bundle.ts";
import { getRequestMetadata } from "./request.ts";

type Html = HtmlEscapedString | Promise<HtmlEscapedString>;

const FAVICON_URL =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'%3E%3Crect width='24' height='24' rx='6' fill='%236d4fe0'/%3E%3Cpath d='M7.5 8l9 4-9 4' fill='none' stroke='%23fff' stroke-width='1.5'/%3E%3Cg fill='%23fff'%3E%3Ccircle cx='7.5' cy='8' r='2.3'/%3E%3Ccircle cx='7.5' cy='16' r='2.3'/%3E%3Ccircle cx='16.5' cy='12' r='2.3'/%3E%3C/g%3E%3C/svg%3E";

export function renderDocument(head: Html, body: Html | "" = ""): Html {
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>gitmoot</title>
<link rel="icon" href="${FAVICON_URL}">
${head}
</head>
<body>${body}</body>
</html>
`;
}

/** The styles are inline, because a browser that has not signed in cannot load assets. */
function renderSignedOutPage(hasInvalidLink: boolean): Html {
  const style = html`<style>
body { display: grid; place-items: center; min-height: 90vh; margin: 0 24px; font: 15px/1.6 Inter, system-ui, sans-serif; text-align: center; }
h1 { font-size: 20px; }
code { padding: 10px 16px; border: 1px solid #8886; border-radius: 8px; }
p { margin-bottom: 28px; }
</style>`;
  const title = hasInvalidLink ? "This link has been used, or has expired" : "Sign in from your terminal";
  return renderDocument(
    style,
    html`<main><h1>${title}</h1><p>This command opens the dashboard and signs your browser in.</p><code>gitmoot dashboard</code></main>`,
  );
}

export function createPageRoutes(access: AccessControl): Hono {
  const app = new Hono();
  const paths = ["/", "/runs", "/runs/*", "/jobs", "/tasks", "/agents", "/sessions", "/sessions/*"];

  app.on("GET", paths, async (c) => {
    const code = c.req.query("login");
    const credentials = code ? access.signIn(code) : undefined;
    if (!credentials && !access.canLoadPage(getRequestMetadata(c)))
      return c.html(renderSignedOutPage(Boolean(code)), 401);
    const { script, style } = (await loadBundle()).page;
    if (credentials) c.header("set-cookie", credentials.cookie);
    return c.html(
      renderDocument(html`${credentials ? html`<meta name="gitmoot-key" content="${credentials.key}">` : ""}
<link rel="stylesheet" href="/assets/${style}">
<script type="module" src="/assets/${script}"></script>`),
    );
  });

  app.get("/assets/:name", async (c) => {
    const denial = access.canLoadPage(getRequestMetadata(c))
      ? undefined
      : access.checkCredentials(getRequestMetadata(c));
    if (denial) return c.json({ ok: false, error: denial.error }, denial.status);
    const { files } = (await loadBundle()).page;
    const name = c.req.param("name");
    if (!Object.hasOwn(files, name)) return c.notFound();
    return c.body(files[name] ?? "", 200, {
      "content-type": `text/${name.endsWith(".css") ? "css" : "javascript"}; charset=utf-8`,
      "cache-control": "private, max-age=31536000, immutable",
    });
  });
  return app;
}
