// A require, unlike an import(), is both lazy and synchronous: text is redacted in log calls and in transactions.
export = (): typeof import("@secretlint/secretlint-rule-preset-recommend") =>
  require("@secretlint/secretlint-rule-preset-recommend");
