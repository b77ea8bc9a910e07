declare module "*/pty-native.cjs" {
  export default function loadAddon(): unknown;
}
