const { readFileSync } = require("node:fs");
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: readFileSync(`${__dirname}/exempt.txt`, "utf8").trim().split("\n") },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: ["error", "always", { null: "ignore" }],
    },
  },
  {
    // These are joined into one script, so each uses the others' names. tsc checks those.
    files: ["src/http/src/replay/script/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
];
