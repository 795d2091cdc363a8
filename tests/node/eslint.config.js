"use strict";

const js = require("@eslint/js");
const globals = require("globals");

const EXPLORER = "server/http/explorer/**/*.js";
const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

module.exports = [
  { ignores: ["build/"] },
  js.configs.recommended,
  {
    rules: { eqeqeq: "error", "max-len": ["error", 120], "no-var": "error", "prefer-const": "error", strict: "error" },
  },
  { ignores: [EXPLORER], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  {
    files: [EXPLORER],
    languageOptions: { sourceType: "module", globals: globals.browser },
    rules: { "no-restricted-properties": ["error", ...MARKUP_SINKS.map((property) => ({ property }))] },
  },
];
