// Function names in little room. What is cut is the package, never the method.

import { el } from "#viewer/ui/dom.js";

/**
 * @typedef {object} NameParts Of `java.util.HashMap.get`, without type arguments or parameters:
 * @property {string} scope `java.util.`
 * @property {string} owner `HashMap.`
 * @property {string} method `get`
 * @property {string} [file] If the name ends in one.
 */

// A last part that says nothing without the one before it.
const SUFFIX = /^(\{.*\}|<(cl)?init>|func\d+|\d+|cold|isra|part|constprop|llvm|lto_priv)$/;
// Markers, `library+0xoffset`, libraries, HotSpot's adapters, and `lock on Class`.
const INDIVISIBLE = /^\[.*\]$|^\(.*\)$|\+0x[0-9a-f]+$|\.so(\.\d+)*$|^I2C\/C2I |^lock on /;
// py-spy writes `handler (/srv/app/views.py:12)`, and rbspy `handler - /srv/app/views.rb:12`.
const WITH_FILE = /^(.+?) (?:\(([^()]*[./][^()]*)\)|- (\S+:\d+))$/;
const OPERATOR = /(?<=^|::)operator(\(\)|[^\w(.:][^(]*)/;

/** @param {string} name @returns {NameParts} */
export function splitName(name) {
  const [, bare, inBrackets, afterDash] = WITH_FILE.exec(name) ?? [];
  if (bare) return { ...splitName(bare), file: inBrackets ?? afterDash };
  if (INDIVISIBLE.test(name)) return { scope: "", owner: "", method: name };
  const operator = OPERATOR.exec(name);
  const plain = withoutArguments(operator ? name.slice(0, operator.index) : name);
  const parts = plain.split(/(?<=::|[./])/).filter(Boolean);
  if (operator) parts.push(operator[0]);

  let method = parts.pop() ?? name;
  for (let last = method; SUFFIX.test(last) && parts.length > 0; ) {
    const before = parts.pop() ?? "";
    method = before + method;
    last = before.replace(/(::|[./])$/, "");
  }
  const owner = method.endsWith("init>") ? "" : (parts.pop() ?? "");
  return { scope: parts.join(""), owner, method };
}

/**
 * Drops `<...>` and `(...)` after a word. Those that start a part are the owner itself, as in
 * Go's `(*Server).Serve`; of Rust's `<Vec<T> as Drop>::drop` the type is kept.
 * @param {string} name
 */
function withoutArguments(name) {
  let plain = "";
  let depth = 0;
  for (let i = 0; i < name.length; i++) {
    const char = name[i];
    const closes = char === ")" || (char === ">" && name[i - 1] !== "-");
    if (depth > 0) depth += char === "<" || char === "(" ? 1 : closes ? -1 : 0;
    else if ((char === "<" || char === "(") && /[\w$>}]/.test(name[i - 1] ?? "")) depth = 1;
    else plain += char;
  }
  return plain.replace(/^<(.+?)( as .*)?>::/, "$1::").replace(/ const$/, "");
}

/**
 * A name for a list: the class and method, then in what room is left the parameters, which tell
 * overloads apart, and the package.
 * @param {string} name
 */
export function nameElement(name) {
  const { scope, owner, method, file } = splitName(name);
  const parameters = /(?<=[\w>])\([^()]*\)( const)?$/.exec(name)?.[0] ?? "";
  return el(
    "span",
    { className: "name", title: name },
    el("span", "owner", owner),
    el("span", "method", method),
    el("span", "parameters", method.endsWith(parameters) ? "" : parameters),
    el("span", "scope", file ?? scope.replace(/(::|[./])$/, "")),
  );
}
