// Loopback servers that stand for hosts other than the lab's GitHub.
import { join } from "node:path";
import { createTestLab } from "./lab.ts";

/** Makes git read `directory` in place of every URL that starts with `prefix`, so that its host is never contacted. */
export function mapUrlPrefix(lab, prefix: string, directory = `${lab.github.dir}/`) {
  return lab.runGit("config", "--global", "--add", `url.${directory}.insteadOf`, prefix);
}

/** Installs a `gh` that has `tokensByHost`. Like the real one, it prefers the environment's token for any host. */
export function installFakeGh(lab, tokensByHost: Record<string, string> = {}) {
  const cases = Object.entries(tokensByHost).map(([host, token]) => `${host}) echo ${token};;`);
  const script = `for token in "$GH_ENTERPRISE_TOKEN" "$GH_TOKEN"; do [ -z "$token" ] || { echo "$token"; exit; }; done`;
  lab.writeFile("bin/gh", `#!/bin/sh\n${script}\ncase "$4" in ${cases.join(" ")} *) exit 1;; esac\n`);
}

/** Starts a second fake GitHub as an Enterprise Server at `https://localhost:PORT`, to which `gh` is logged in. */
export async function startEnterpriseServer(lab) {
  const backend = await createTestLab();
  const { github } = backend;
  const [key, cert] = [backend.resolvePath("key.pem"), backend.resolvePath("cert.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost".split(" ");
  const outputFlags = ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", cert];
  await backend.runCommandOrThrow(["openssl", ...request, ...outputFlags]);
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    tls: { key: Bun.file(key), cert: Bun.file(cert) },
    async fetch(incoming) {
      const { method, headers, url } = incoming;
      const body = (await incoming.text()) || undefined;
      return fetch(url.replace(/^.*?\/api(\/v3)?/, github.url), { method, headers, body });
    },
  });
  lab.onStop(async () => {
    await server.stop(true);
    await backend.destroy();
  });
  const host = `localhost:${server.port}`;
  lab.env.NODE_EXTRA_CA_CERTS = cert;
  installFakeGh(lab, { [host]: github.getToken() });
  await mapUrlPrefix(lab, `https://${host}/`, `${github.dir}/`);

  async function createRepo(name: string) {
    const repo = github.createRepo(name);
    repo.commit({ "README.md": "# enterprise\n" });
    const checkout = lab.resolvePath("work", "enterprise", name);
    await lab.runGit("clone", "--quiet", `https://${host}/${name}.git`, checkout);
    return Object.assign(repo, { checkout });
  }
  return { host, github, createRepo };
}

/** Serves the lab's bare repos over git's HTTP protocol, to clients whose password is `password` or `password(url)`. */
export function startGitServer(lab, password: string | ((url: string) => string)) {
  const receivedPasswords = new Set<string>();
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      const credentials = atob(request.headers.get("authorization")?.replace(/^Basic /, "") ?? "");
      const receivedPassword = credentials.split(":")[1];
      if (receivedPassword) receivedPasswords.add(receivedPassword);
      if (receivedPassword !== (typeof password === "string" ? password : password(request.url)))
        return new Response(null, { status: 401, headers: { "www-authenticate": 'Basic realm="git"' } });
      const { pathname, search } = new URL(request.url);
      const env = {
        ...lab.github.env,
        GIT_HTTP_EXPORT_ALL: "1",
        PATH_TRANSLATED: join(lab.github.dir, pathname),
        QUERY_STRING: search.slice(1),
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers.get("content-type") ?? "",
        HTTP_CONTENT_ENCODING: request.headers.get("content-encoding") ?? "",
        GIT_PROTOCOL: request.headers.get("git-protocol") ?? "",
        REMOTE_USER: "lab",
      };
      const stdin = Buffer.from(await request.arrayBuffer());
      const { stdout } = Bun.spawnSync(["git", "http-backend"], { env, stdin });
      const bodyIndex = stdout.indexOf("\r\n\r\n") + 4;
      const contentType = /^content-type: (.*)/im.exec(stdout.subarray(0, bodyIndex).toString())?.[1] ?? "";
      return new Response(stdout.subarray(bodyIndex), { headers: { "content-type": contentType } });
    },
  });
  lab.onStop(() => server.stop(true));
  return { port: server.port, receivedPasswords };
}
