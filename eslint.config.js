import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const PROGRAMS = ["@nodeboot/nodeup", "@nodeboot/protokube", "@nodeboot/preflight"];

export default defineConfig(
  { ignores: ["dist", "lib", ".tap", ".cache"] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    files: ["packages/*/src/**/*.ts", "scripts/**/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-non-null-assertion": "error",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ["packages/*/src/**/*.ts"],
    ignores: ["packages/sandbox/**"],
    rules: { "no-restricted-imports": ["error", "@nodeboot/sandbox", ...PROGRAMS] },
  },
  {
    files: ["**/*.cjs"],
    languageOptions: { globals: { process: "readonly" } },
    rules: { "@typescript-eslint/no-require-imports": "off" },
  },
);
