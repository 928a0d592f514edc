// Takes a database's URL apart from its password, and puts the two together again.

/** A URL whose special characters are all encoded, so that its first `@` ends the password. */
const WELL_FORMED = /^(\w+:\/\/)([^:/?#@]*)(?::([^/?#@]*))?@([^/?#@]*(?:\/[^?#@]*)?(?:\?[\w-]+=.*)?)$/;
/** In any other, the password runs to the last `@`. */
const AS_TYPED = /^(\w+:\/\/)([^:/]*)(?::(.*))?@([^@]*)$/;

/** A whole `${...}`, which a node looks up. @param {string} text */
export const isReference = (text) => /^\$\{[^}]*\}$/.test(text);

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string} url @returns {{address: string, password: string}} */
export function splitUrl(url) {
  const [, scheme, user = "", password = "", rest] = WELL_FORMED.exec(url) ?? AS_TYPED.exec(url) ?? [];
  return scheme ? { address: `${scheme}${user.replaceAll("@", "%40")}@${rest}`, password: decoded(password) } : { address: url, password: "" };
}

/** @param {string} address It has no password. @param {string} password */
export function joinUrl(address, password) {
  if (!password) return address;
  const encoded = isReference(password) ? password : encodeURIComponent(password);
  return address.replace(/^(\w+:\/\/)(?:([^/?#@]*)@)?/, (_, scheme, user = "") => `${scheme}${user}:${encoded}@`);
}

/** The part of a URL that may be kept in the browser. @param {string} url */
export function withoutPassword(url) {
  if (/^(sqlite|delta):/.test(url)) return url;
  const { address, password } = splitUrl(url);
  // Until its `@` is typed, a password looks like a port.
  if (!/^\w+:\/\/([^:@]*@|[^:@]*(:\d+\/|\/|$))/.test(address)) return "";
  return joinUrl(address.replace(/[?&]\w*password=.*/, ""), isReference(password) ? password : "");
}
