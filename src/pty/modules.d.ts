declare module "*/xterm.cjs" {
  export { SerializeAddon } from "@xterm/addon-serialize";
  export { Unicode11Addon } from "@xterm/addon-unicode11";
  export { Terminal } from "@xterm/headless";
}

declare module "*/pi-extension.mjs" {
  const source: string;
  export default source;
}
