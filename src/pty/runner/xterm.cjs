// Named imports from these packages fail on Deno, and default imports fail in `bun build`.
exports.Terminal = require("@xterm/headless").Terminal;
exports.SerializeAddon = require("@xterm/addon-serialize").SerializeAddon;
exports.Unicode11Addon = require("@xterm/addon-unicode11").Unicode11Addon;
