// The rules for the tests of Stackwire's own page.
import web from "../../clients/web/eslint.config.js";

export default web.map((rules) => (rules.files?.includes("tests/browser/**") ? { ...rules, files: ["*.js"] } : rules));
