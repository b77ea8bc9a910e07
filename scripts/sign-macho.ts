// Signs a 64-bit Mach-O executable ad hoc, on any OS. `bun build --compile` inserts the bundle into Bun's own
// executable, and for x64 it keeps Bun's signature, whose hashes then no longer match.
// The structures are those of Apple's <mach-o/loader.h> (little-endian) and <kern/cs_blobs.h> (big-endian).
import { hash } from "node:crypto";

const MH_MAGIC_64 = 0xfeedfacf;
const LC_SEGMENT_64 = 0x19;
const LC_CODE_SIGNATURE = 0x1d;
const HEADER_BYTES = 32;
/** The SuperBlob's header and its one index entry. */
const SUPER_BLOB_BYTES = 20;
const CODE_DIRECTORY_BYTES = 88;
const HASH_BYTES = 32;
const PAGE_BYTES = 4096;
/** A multiple of the virtual memory page size of both architectures. */
const SEGMENT_ALIGNMENT = 16_384;

/** Returns a view of the load command of `type`. `segmentName` selects among segments. */
function getLoadCommand(binary: Buffer, type: number, segmentName?: string): Buffer {
  for (let index = 0, offset = HEADER_BYTES; index < binary.readUInt32LE(16); index++) {
    const command = binary.subarray(offset, offset + binary.readUInt32LE(offset + 4));
    const hasName = !segmentName || command.toString("latin1", 8, 24).startsWith(`${segmentName}\0`);
    if (command.readUInt32LE(0) === type && hasName) return command;
    offset += command.length;
  }
  throw new Error(`the executable has no load command 0x${type.toString(16)} ${segmentName ?? ""}`);
}

/** Returns a SuperBlob with one CodeDirectory, whose page hashes are its last bytes and are still zero. */
function allocateSignature(identifier: string, codeLimit: number, textSegment: Buffer): Buffer {
  const pageCount = Math.ceil(codeLimit / PAGE_BYTES);
  const hashOffset = CODE_DIRECTORY_BYTES + Buffer.byteLength(identifier) + 1;
  const signature = Buffer.alloc(SUPER_BLOB_BYTES + hashOffset + pageCount * HASH_BYTES);
  const directory = signature.subarray(SUPER_BLOB_BYTES);
  const superBlobFields = { magic: 0xfade0cc0, length: signature.length, count: 1, slot: 0, offset: SUPER_BLOB_BYTES };
  const directoryFields = {
    magic: 0xfade0c02,
    length: directory.length,
    version: 0x20400,
    // CS_ADHOC only. Without the hardened runtime, the JIT compiler needs no entitlement.
    flags: 0x2,
    hashOffset,
    identifierOffset: CODE_DIRECTORY_BYTES,
    specialSlotCount: 0,
    pageCount,
    codeLimit,
  };
  for (const [index, value] of [...Object.values(superBlobFields), ...Object.values(directoryFields)].entries())
    signature.writeUInt32BE(value, 4 * index);
  // The hash size, the hash type (SHA-256), the platform and the page size.
  directory.set([HASH_BYTES, 2, 0, Math.log2(PAGE_BYTES)], 36);
  // The executable segment's file offset and size, and CS_EXECSEG_MAIN_BINARY.
  directory.writeBigUInt64BE(textSegment.readBigUInt64LE(40), 64);
  directory.writeBigUInt64BE(textSegment.readBigUInt64LE(48), 72);
  directory.writeBigUInt64BE(1n, 80);
  directory.write(identifier, CODE_DIRECTORY_BYTES);
  return signature;
}

/** Returns a copy of `binary` in which an ad hoc signature replaces the existing one. */
export function signMachO(binary: Buffer, identifier: string): Buffer {
  if (binary.readUInt32LE(0) !== MH_MAGIC_64) throw new Error("the executable is not a 64-bit Mach-O file");
  const codeLimit = getLoadCommand(binary, LC_CODE_SIGNATURE).readUInt32LE(8);
  const code = Buffer.from(binary.subarray(0, codeLimit));
  const signature = allocateSignature(identifier, codeLimit, getLoadCommand(code, LC_SEGMENT_64, "__TEXT"));

  // The load commands are hashed too, so their sizes are updated first. __LINKEDIT ends with the signature.
  getLoadCommand(code, LC_CODE_SIGNATURE).writeUInt32LE(signature.length, 12);
  const linkEdit = getLoadCommand(code, LC_SEGMENT_64, "__LINKEDIT");
  const linkEditBytes = codeLimit + signature.length - Number(linkEdit.readBigUInt64LE(40));
  linkEdit.writeBigUInt64LE(BigInt(Math.ceil(linkEditBytes / SEGMENT_ALIGNMENT) * SEGMENT_ALIGNMENT), 32);
  linkEdit.writeBigUInt64LE(BigInt(linkEditBytes), 48);

  const pageHashes = signature.subarray(-Math.ceil(codeLimit / PAGE_BYTES) * HASH_BYTES);
  for (let index = 0; index * PAGE_BYTES < codeLimit; index++) {
    const page = code.subarray(index * PAGE_BYTES, (index + 1) * PAGE_BYTES);
    pageHashes.set(hash("sha256", page, "buffer"), index * HASH_BYTES);
  }
  return Buffer.concat([code, signature]);
}
