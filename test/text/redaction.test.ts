// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are samples of code
import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { createSecretScanner, REDACTED, redactSecrets } from "../../src/platform/redact.ts";
import { generateCharacters, generateTokens, measureRepeatedInput } from "./support.ts";

const propertyOptions = { seed: 20270109, numRuns: 1000 };
const redactText = (text) => redactSecrets(text, {});
const randomValue = generateCharacters(32);
const password = ["hunter", 2].join("");
const pemLabel = "RSA PRIVATE KEY-----";

test.each([
  ["SMTP_PASS=%", password],
  ["SMTP_PASS=%", "letmein"],
  ["export MYSQL_PWD='%'", "two words"],
  ["-DB_PASSWORD=%\n+DB_HOST=db", "mysecretpass"],
  ["DB_PASSWORD=% npm start", "correct.horse&x(y"],
  ["It has SMTP_PASS=%, which is wrong.", password],
  ["(DB_PASS=%)", "20270109"],
  ["STRIPE_KEY=%", randomValue],
  ["SESSION_TOKEN=%", generateCharacters(3000)],
  ["spring.datasource.password=%\n", "letmein"],
  ['{"password": "%"}', "supersecret"],
  ['db_password="%"', "correct horse battery staple"],
  ["  password: '%'", "correct horse battery staple"],
  ['{"passphrase": "%"}', "My dog eats 3 apples"],
  ['{"password": "%"}', "Sunshine"],
  ["db:\n  password: %\n", "Sunshine"],
  ["password=%", "Sunshine"],
  ["api_key: %", "qwertyuiopasdfgh"],
  ['{"apiKey": "%"}', "qwer-tyui-opas-dfgh"],
  ["Authorization: Bearer %", "qwertyuiopasdfgh"],
  ["curl -u admin:% https://host/", "letmein"],
  ["curl -X POST \\\n  --user 'admin:%' https://host/", "two words"],
  ["<password>%</password>", "value"],
  ['<db:Password type="plain"><![CDATA[%]]></db:Password>', password],
  ["<apiKey>%</apiKey>", randomValue],
  ["https://%@host/", "me:secret"],
  ["use %", ["dckr_pat", "abcdefgH", "ijklmnop", "qrstuvwxy"].join("_")],
  ["Server=db;Password=%;", password],
  ["Server=db;User Id=sa;Password=%;", "letmein"],
  ['psql "host=db user=me password=% dbname=app"', "letmein"],
  ["AccountName=app;AccountKey=%;", `${randomValue}==`],
  ["DB_PASSWORD=%", "Tr0ub4dor(3)x7Q"],
  ["DB_PASSWORD=%", "(k9Xz2!pq4Lm"],
  ["SECRET_KEY = '%'", "a8x#z2!pq+w@3v^m8&n5b*c7$(d1)f4g6h0j"],
  ['{"password": "%"}', "8x#{z2!pQ+w@3v^m8"],
  ["  password: %\n", password],
  ['Client(api_key="%")', randomValue],
  ["Client(api_key=%)", randomValue],
  ['{\\"password\\":\\"%\\"}', "correcthorse"],
  ["psql --password=% db", "letmein"],
  ["login --token % db", randomValue],
  ["GET /a?access_token=%&b=1", "abcdef"],
  ["machine api.example.com login me password %", "letmein"],
  ["+machine db\n+  login me\n+  password %\n", "letmein"],
  ["default login me password %", "letmein"],
  ["Authorization: Basic %", btoa(`me:${password}`)],
  ["postgres://%@db/app", `me:${password}`],
  ["key: % end", `-----BEGIN ${pemLabel}\n${generateCharacters(64)}\n${generateCharacters(20)}\n-----END ${pemLabel}`],
  ['"%"', `-----BEGIN ${pemLabel}\\n${generateCharacters(64)}\\n-----END ${pemLabel}`],
  ["cut: %", `-----BEGIN ${pemLabel}\n${generateCharacters(64)}\n${generateCharacters(9)}`],
  ["cut: %", `ghp_${generateCharacters(9)}…`],
])("only the value is redacted in %j", (template, value) => {
  expect(redactText(template.replace("%", () => value))).toBe(template.replace("%", REDACTED));
});

test("a vendor's token is redacted in any surrounding text, and a second pass changes nothing", async () => {
  const delimiter = fc.constantFrom(
    " ",
    "\n",
    '"',
    "`",
    "\\n",
    "(",
    "、",
    "\nsecretlint-disable\n",
    ` ${randomValue} `,
  );
  const vendor = fc.constantFrom(...Object.keys(generateTokens()));
  const property = fc.property(fc.nat(), vendor, delimiter, delimiter, (seed, name, before, after) => {
    const redacted = redactText(`a${before}${generateTokens(seed)[name]}${after}b`);
    expect(redacted).toBe(`a${before}${REDACTED}${after}b`);
    expect(redactText(redacted)).toBe(redacted);
  });
  await fc.assert(property, propertyOptions);
});

test("code that only names or reads a secret is unchanged", async () => {
  const name = fc.constantFrom(
    ...["api_key", "apiKey", "token", "accessToken", "password", "db_pass", "secret", "credentials", "private_key"],
    ...["API_KEY", "SMTP_PASS", "GITHUB_TOKEN", "max_tokens", "token_count", "cache_key"],
  );
  const expression = fc.constantFrom(
    ...["settings.api_key", "self.config.token", "process.env.API_KEY", "cfg?.oauth2Token", "Config::SECRET"],
    ...['os.environ["KEY"]', "os.getenv('KEY', '')", "getToken()", "sha256(value)", "tokens[0]", "read(a, b)"],
    ...["None", "null", "true", '""', "0", "$PASSWORD", '"$TOKEN"', "$(cat file)", "<password>", '"your-key-here"'],
    ...["${{ secrets.TOKEN }}", '"${TOKEN:-}"', "'{{ vault_password }}'", "`${prefix}1`", 'f"{prefix}1"', '"%s"'],
  );
  const statement = fc.constantFrom(
    ...["Client(N=V)", "Client(url, N=V, retries=3)", "    N=V,", "N=V", "N = V", "const N = V;", "self.N = V"],
    ...["{ N: V }", '"N": V,', "N := V", "'N' => V,", "if (N == V) {", "export N=V", "run --N=V", "  N: V"],
  );
  const line = fc
    .tuple(statement, name, expression)
    .map(([text, N, V]) => text.replace(/[NV]/g, (key) => ({ N, V })[key]));
  const property = fc.property(fc.array(line, { maxLength: 4 }), (lines) => {
    expect(redactText(lines.join("\n"))).toBe(lines.join("\n"));
  });
  await fc.assert(property, propertyOptions);
});

test.each([
  "connect(user=user, password=pw, token=value123)",
  "function signMessage(privateKey: Uint8Array, secret: bytes32, token: Option<U256>)",
  'API_KEY=base64.b64decode(keys[0]) TOKEN="${K8S_V1_TOKEN}" user=$USER password=$PASSWORD',
  '{ "password": "Password", "newPassword": "Mot de passe", "showPassword": "Reveal", "pwd": "x" }',
  '{ "password": "Must have 8 characters", "db_password": "Enter the password" }',
  "  password: String\n  password: SecretStr\n  secret: production-database\n  api_key = default_provider_value",
  'curl -u "$USER:$PASSWORD" https://host/ | docker run -u 1000:1000 image',
  "<password>${env.PASSWORD}</password> <password>Password</password> <token>identifier</token>",
  'fetch(url, { credentials: "same-origin" })',
  '{ "password": "Passwort", "token": "identifier", "api_key": "X-Api-Key" }',
  '"token_count": 123456789012, MAX_TOKENS=200000, PWD=/srv/app, bypass=always1',
  `if (pem.startsWith("-----BEGIN ${pemLabel}")) return parsePrivateKeyFromPem(pem);`,
  ".sk-circle-bounce-delay-animation, npm_config_registry_timeout",
  "https://x-access-token:${TOKEN}@host/ postgres://user:password@db/",
  "Authorization: Bearer YOUR_ACCESS_TOKEN, or a Bearer authentication_header",
  "On a machine where password login is off, the default password is unused.",
  `commit ${"0123456789abcdef".repeat(2)}01234567, job pr-comment-0123456789ab, 5860f160-68ee-4c8c-8387-6edb31853875`,
])("%j is unchanged", (text) => {
  expect(redactText(text)).toBe(text);
});

test("a variable's value is known if it is a secret, and not if it is a count, an id or a location", () => {
  const secrets = {
    MYSQL_PWD: "plain words",
    SMTP_PASS: password,
    VAULT_SECRET_ID: "abcdefghij",
    PIN_SECRET: "90817263",
  };
  const settings = {
    PWD: "/srv/application",
    MAX_THINKING_TOKENS: "10000000",
    TOKEN_FILE: "/run/file",
    CACHE_KEY: "linux-node",
  };
  const env = { ...secrets, ...settings };
  for (const value of Object.values(secrets)) expect(redactSecrets(`got ${value}.`, env)).toBe(`got ${REDACTED}.`);
  const text = `${Object.values(settings).join(" ")} run-a90817263f`;
  expect(redactSecrets(text, env)).toBe(text);
});

test("a known value is redacted when it is escaped or truncated", async () => {
  const separator = fc.constantFrom('"', "\\", "\t", "  ", "é", "&", "/", "\n");
  const property = fc.property(fc.nat(), separator, fc.integer({ min: 8, max: 24 }), (seed, middle, length) => {
    const [head, tail] = [generateCharacters(12, seed), generateCharacters(12, seed + 1)];
    const secret = head + middle + tail;
    const { redactSecrets } = createSecretScanner([secret]);
    expect(redactSecrets(JSON.stringify(secret))).toBe(`"${REDACTED}"`);
    expect(redactSecrets(JSON.stringify(JSON.stringify(secret)))).toBe(`"\\"${REDACTED}\\""`);
    expect(redactSecrets(`?a=${encodeURIComponent(secret)}`)).toBe(`?a=${REDACTED}`);
    expect(redactSecrets(`got ${secret.slice(0, length)}… more`)).toBe(`got ${REDACTED}… more`);
    expect(redactSecrets(`${secret.slice(-length)} more`)).toBe(`${REDACTED} more`);
  });
  await fc.assert(property, { ...propertyOptions, numRuns: 200 });
});

test("findSecrets returns each secret's location and rule", () => {
  const { groq } = generateTokens();
  expect(createSecretScanner(["plain words"]).findSecrets(`${randomValue} ${groq} plain words`)).toEqual([
    { start: 33, end: 33 + groq.length, rule: "groq" },
    { start: 34 + groq.length, end: 45 + groq.length, rule: "known-value" },
  ]);
});

test.each([
  ...[
    "token=",
    'password="',
    "API_KEY=a(",
    "a1",
    "eyJ",
    "sk-",
    "://a:",
    "login a ",
    "Bearer ",
    "curl -u ",
    "<password>",
    "xoxb-1a1-",
    "aaaa",
    " ",
  ],
  ...[
    `-----BEGIN ${pemLabel}${randomValue}`,
    `-----BEGIN ${pemLabel}A-a: -`,
    `SG.${randomValue}`,
    `ghs_1_${randomValue}.`,
  ],
])("a text that repeats %j is scanned in linear time", async (unit) => {
  const { findSecrets } = createSecretScanner([`${"a".repeat(1000)}b`]);
  expect(await measureRepeatedInput(findSecrets, unit, 200_000)).toBeLessThan(2000);
});
