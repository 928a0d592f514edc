// What the form calls keys and values, and an example of each that has a spelling of its own.

import { capitalised } from "../format.js";

/** @type {Record<string, string>} */
const NAMES = {
  azure: "Azure Blob Storage", s3: "Amazon S3", local: "Local folder", sas: "Shared access signature", azure_cli: "Azure CLI",
  auth: "Sign-in method", ssh: "SSH tunnel", sqs: "Amazon SQS", event_grid: "Event Grid webhook", event_hubs: "Event Hubs",
  entra: "Entra ID tokens", containers: "Several containers", using: "Who assumes the role", profile: "AWS profile",
  pgp: "Files are encrypted with PGP", expect: "Expect files regularly", per: "From each value of", on: "Events",
  storage: "Sign in to the lake's storage",
};

/** By the end of a key's path. The first that fits is taken. @type {[RegExp, string][]} */
const EXAMPLES = [
  [/^name$/, "shop"],
  [/\.account$/, "contoso"],
  [/\.(container|bucket)$/, "drops"],
  [/\.region$/, "eu-west-1"],
  [/\.endpoint$/, "https://HOST/"],
  [/^sources?\b.*\.path$/, "/data/drops"],
  [/\.folder$/, "orders/"],
  [/\.path$/, "{partner}/*.csv"],
  [/\.pattern$/, "orders_\\d+"],
  [/\.table$/, "orders"],
  [/\.schema$/, "shop"],
  [/^rules.*\.key$/, "id, region"],
  [/\.where$/, "amount > 0"],
  [/\.encoding$/, "windows-1252"],
  [/\.timezone$/, "Europe/Berlin"],
  [/\.every$/, "26h"],
  [/\.per$/, "partner"],
  [/\.modified_since$/, "2026-10-01"],
  [/(^interval|\.settle|_timeout)$/, "30s"],
  [/\.retention$/, "7days"],
  [/^notify.*\.url$/, "https://hooks.example.com/abc"],
];

/** @param {string} key */
export const labelOf = (key) =>
  NAMES[key] ?? capitalised(key.replaceAll("_", " ")).replace(/\b(id|url|arn|sts|ntz)\b/gi, (word) => word.toUpperCase());

/** @param {string} path */
export const exampleOf = (path) => EXAMPLES.find(([pattern]) => pattern.test(path))?.[1];
