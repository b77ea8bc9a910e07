// Tells a password from the text of a user interface, which translation files store under the same names.
import { normalizeName } from "./names.ts";

/** "Password" in the languages that spell it in ASCII. */
const TRANSLATION_PATTERN =
  /\b(?:pass(?:words?|phrase|code|wort|ord)|kennwort|mot de passe|wachtwoord|wagwoord|contrasen[y]?a|clave|senha|palavra.passe|parola|parole|salasana|adgangskode|kodeord|losenord|haslo|heslo|geslo|lozinka|jelszo|sifre|parool|pasahitza|sandi|kata laluan|nenosiri)\b/i;
/** The words of prompts, descriptions and validation messages, or the end of a sentence. */
const MESSAGE_PATTERN =
  /\b(?:enter|choose|confirm|repeat|forgot|must|should|cannot|please|required|optional|invalid|incorrect|wrong|missing|empty|blank|match|characters?|at least|too (?:short|long|weak)|not set|used (?:to|for))\b|[a-z][.?:]$/i;
/** A name such as `showPassword` belongs to a control or a message. */
const CONTROL_NAME_PATTERN =
  /\b(?:show|hide|toggle|forgot|forgotten|reset|change|update|confirm|repeat|enter|copy|generate|save|invalid|incorrect|wrong|weak|strong|missing|label|error)\b/;

/** Whether `value`, a word or a phrase that is assigned to the password name `name`, is a label or a message. */
export function isPasswordLabel(name: string, value: string): boolean {
  return (
    TRANSLATION_PATTERN.test(value) || MESSAGE_PATTERN.test(value) || CONTROL_NAME_PATTERN.test(normalizeName(name))
  );
}
