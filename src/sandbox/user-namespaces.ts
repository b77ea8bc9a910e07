// bubblewrap needs an unprivileged user namespace, whether gitmoot or a CLI starts it. Some systems forbid those.
import { readText } from "../platform/files.ts";

/** Ubuntu's AppArmor lets bubblewrap create the namespace, and denies it every capability inside. */
const APPARMOR_DENIAL = /\bbwrap: (?:setting up [ug]id map: Permission denied|loopback: Failed RTM_NEW(?:ADDR|LINK))/;
const KERNEL_DENIAL = /\bbwrap: (?:No permissions to creat\w+ (?:a )?new namespace|Creating new namespace failed)/;

const APPARMOR_FIX =
  "let AppArmor allow bubblewrap's user namespaces, which Ubuntu 24.04 forbids by default: run `sudo apt install bubblewrap apparmor-profiles && sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`";
const KERNEL_FIX =
  "allow unprivileged user namespaces: set the sysctls user.max_user_namespaces and, on Debian, kernel.unprivileged_userns_clone above 0, or in a container use a seccomp profile that permits them";

/** Returns the fix if `errorText` contains bubblewrap's error for a forbidden user namespace. */
export function findUserNamespaceFix(errorText: string): string | undefined {
  if (APPARMOR_DENIAL.test(errorText)) return APPARMOR_FIX;
  return KERNEL_DENIAL.test(errorText) ? KERNEL_FIX : undefined;
}

/** Returns the fix if AppArmor restricts user namespaces on this system, where installing bubblewrap is not enough. */
export function findAppArmorFix(): string | undefined {
  return readText("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")?.trim() === "1" ? APPARMOR_FIX : undefined;
}
