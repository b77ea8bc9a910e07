// Checks what `codesign --verify` checks of an ad hoc signature, which needs no macOS.
import { expect, test } from "bun:test";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { root } from "../support/binary.ts";
import { createTestLab } from "../support/lab.ts";

function parseSignature(binary) {
  const commands = [];
  for (let offset = 32; commands.length < binary.readUInt32LE(16); offset += binary.readUInt32LE(offset + 4))
    commands.push(binary.subarray(offset, offset + binary.readUInt32LE(offset + 4)));
  const command = commands.find((candidate) => candidate.readUInt32LE(0) === 0x1d);
  const linkEdit = commands.find((candidate) => candidate.includes("__LINKEDIT"));
  const start = command.readUInt32LE(8);
  return {
    start,
    end: start + command.readUInt32LE(12),
    linkEditEnd: Number(linkEdit.readBigUInt64LE(40) + linkEdit.readBigUInt64LE(48)),
    directory: binary.subarray(start + binary.readUInt32BE(start + 16)),
  };
}

test("the darwin-x64 release has an ad hoc signature whose hashes match every page", async () => {
  await using lab = await createTestLab();
  const build = Bun.spawn([process.execPath, "scripts/release.ts", "darwin-x64"], {
    cwd: root,
    env: { ...process.env, RELEASE_DIR: lab.resolvePath("release") },
  });
  expect(await build.exited).toBe(0);
  const binary = gunzipSync(readFileSync(lab.resolvePath("release/gitmoot-darwin-x64.gz")));
  const { start, end, linkEditEnd, directory } = parseSignature(binary);
  const [magic, , , flags, hashOffset, , , pageCount, codeLimit] = Array.from({ length: 9 }, (_, index) =>
    directory.readUInt32BE(4 * index),
  );
  const pageBytes = 2 ** directory[39];
  const code = binary.subarray(0, codeLimit);
  const mismatchedPages = Array.from({ length: pageCount }, (_, index) => index).filter(
    (index) =>
      hash("sha256", code.subarray(index * pageBytes, (index + 1) * pageBytes)) !==
      directory.toString("hex", hashOffset + 32 * index, hashOffset + 32 * (index + 1)),
  );
  expect({ magic, flags, codeLimit, pageCount, end, linkEditEnd, mismatchedPages }).toEqual({
    magic: 0xfade0c02,
    flags: 0x2,
    codeLimit: start,
    pageCount: Math.ceil(start / pageBytes),
    end: binary.length,
    linkEditEnd: binary.length,
    mismatchedPages: [],
  });
}, 600_000);
