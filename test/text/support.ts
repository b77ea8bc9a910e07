import { createHash } from "node:crypto";

/** Returns `length` letters and digits that look random, and are the same for the same `seed`. */
export function generateCharacters(length: number, seed: string | number = 0) {
  const digest = createHash("shake256", { outputLength: 2 * length + 16 })
    .update(String(seed))
    .digest("base64");
  return digest.replace(/[^A-Za-z\d]/g, "").slice(0, length);
}

/** Returns made-up tokens by vendor. They are built here, so that no file holds a token-shaped literal. */
export function generateTokens(seed = 0) {
  const generateBody = (length) => generateCharacters(length, `${seed} ${length}`);
  const encodeJson = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const jwt = [encodeJson({ alg: "ES256" }), encodeJson({ sub: generateBody(12) }), generateBody(86)].join(".");
  return {
    github: `ghp_${generateBody(36)}`,
    githubApp: `ghs_123456_${jwt}`,
    jwt,
    anthropic: `sk-ant-api03-${generateBody(93)}AA`,
    aws: `AKIA${generateBody(16).toUpperCase()}`,
    groq: `gsk_${generateBody(52)}`,
    huggingFace: `hf_${generateBody(80).replace(/\d/g, "").slice(0, 34)}`,
    linear: `lin_api_${generateBody(40)}`,
    docker: `dckr_pat_${generateBody(27)}`,
    vault: `hvs.${generateBody(95)}`,
    databricks: `dapi${Buffer.from(generateBody(16)).toString("hex")}`,
    slackWebhook: `https://hooks.slack.com/services/T${generateBody(8)}/B${generateBody(10)}/${generateBody(24)}`,
  };
}

function measureCpuMs(operation) {
  const start = process.cpuUsage();
  return Promise.try(operation).then(() => {
    const { user, system } = process.cpuUsage(start);
    return (user + system) / 1000;
  });
}

/** Returns the CPU time of `parse` on `unit` repeated to `length` characters. */
export function measureRepeatedInput(parse, unit: string, length: number, prefix = "", suffix = "") {
  const text = prefix + unit.repeat(Math.ceil(length / unit.length)) + suffix;
  return measureCpuMs(() => parse(text));
}
