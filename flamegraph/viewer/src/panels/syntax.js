// Colours comments, strings and keywords, as far as the C family of languages agrees on them.

/** @typedef {[kind: string, text: string]} Token The kind is a class, or empty for plain text. */

const KEYWORDS = `abstract as assert async auto await bool boolean break byte case catch char class
  const constexpr continue default defer do double else enum extends extern false final finally
  float fn for fun func go goto if impl implements import in inline instanceof int interface let
  long loop match mod mut namespace native new null nullptr package private protected pub public
  return self short sizeof static struct super switch synchronized template this throw throws trait
  true try typedef typename union unsafe unsigned use using val var virtual void volatile while`;

const KINDS = ["comment", "string", "keyword"];
const TOKEN = new RegExp(
  [
    String.raw`(//[^\n]*|/\*[^]*?(?:\*/|$))`,
    String.raw`("(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]{0,8}|[^'\\\n])')`,
    String.raw`\b(${KEYWORDS.split(/\s+/).join("|")})\b`,
  ].join("|"),
  "g",
);

/** @param {string} source @returns {Token[][]} The tokens of each line. */
export function highlight(source) {
  /** @type {Token[][]} */
  const lines = [[]];
  // Splitting gives plain text, then a piece for each kind, and so on.
  const pieces = source.replace(/\r\n?/g, "\n").replace(/\n$/, "").split(TOKEN);
  pieces.forEach((piece, index) => {
    const kind = KINDS[(index % (KINDS.length + 1)) - 1] ?? "";
    piece?.split("\n").forEach((text, i) => {
      if (i > 0) lines.push([]);
      if (text) lines[lines.length - 1].push([kind, text]);
    });
  });
  return lines;
}
