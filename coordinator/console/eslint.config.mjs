import { createRequire } from "node:module";

// The linter's packages are in the cache that scripts/services fills, which NODE_PATH names.
const { configs } = createRequire(import.meta.url)("@eslint/js");

// The type checker knows the browser's globals, and finds undefined names.
export default [configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": ["error", { destructuring: "all" }] } }];
