export function generateRandomHex(length: number): string {
  return Buffer.from(crypto.getRandomValues(new Uint8Array(length)))
    .toString("hex")
    .slice(0, length);
}

/** Returns the first `length` hex digits of the SHA-256 of `text`. */
export function computeShortHash(text: string, length = 16): string {
  // Loading node:crypto costs Bun several milliseconds of start-up.
  const hasher =
    typeof Bun === "undefined"
      ? process.getBuiltinModule("node:crypto").createHash("sha256")
      : new Bun.CryptoHasher("sha256");
  return String(hasher.update(text).digest("hex")).slice(0, length);
}
