// One literal require per platform, so that a build embeds only its own addon.
// macOS is left out: its addon also needs `spawn-helper` as a file on disk.
module.exports = function loadAddon() {
  if (process.platform === "linux" && process.arch === "x64") return require("node-pty/prebuilds/linux-x64/pty.node");
  if (process.platform === "linux" && process.arch === "arm64") {
    return require("node-pty/prebuilds/linux-arm64/pty.node");
  }
  throw new Error(`no embedded addon for ${process.platform}-${process.arch}`);
};
