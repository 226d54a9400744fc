// The rules of Stackwire's own page, which forbid writing text as markup.
import web from "../../clients/web/eslint.config.js";

const FILES = { "ui/**": "board.js", "tests/browser/**": "board.test.js" };

export default [
  { ignores: ["dist/", "gen/"] },
  ...web.map((rules) => (rules.files ? { ...rules, files: rules.files.map((glob) => FILES[glob] ?? glob) } : rules)),
];
