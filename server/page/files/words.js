// Numbers and tokens as people read them.

export const number = (value) => Math.round(value).toLocaleString("en");

export const counted = (count, one, many = `${one}s`) =>
  `${number(count)} ${count === 1 ? one : many}`;

export function percent(share) {
  if (share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

export function duration(seconds) {
  if (seconds < 120) return counted(seconds, "second");
  return seconds < 7200 ? counted(seconds / 60, "minute") : counted(seconds / 3600, "hour");
}

export const textOf = (tokens) => tokens.map((token) => token.text).join("");

// With its white space made visible.
export const spelt = (text) =>
  text.replaceAll(" ", "·").replaceAll("\n", "↵").replaceAll("\t", "⇥");

export const oneLine = (text) => text.replace(/\s+/g, " ").trim();
