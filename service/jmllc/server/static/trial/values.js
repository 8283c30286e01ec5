// Between what is typed in a field and the value that is sent.

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** What stands between a set's members: the training file's own mark, or one that none of them contains. */
export const separatorOf = ({ separator, categories }) =>
  separator ?? [",", ";"].find((mark) => !categories.some((name) => name.includes(mark))) ?? "|";

export function asTyped(feature, value) {
  if (!Array.isArray(value)) return String(value ?? "");
  return feature.type === "set" ? value.join(`${separatorOf(feature)} `) : JSON.stringify(value);
}

function asList(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** What cannot be read goes as typed: the service is the one judge of values. */
export function parsed(feature, text) {
  if (feature.type === "text") return text;
  const trimmed = text.trim();
  if (!trimmed) return null;
  if (feature.type === "boolean") return text === "true";
  if (feature.type !== "category" && trimmed.startsWith("[")) return asList(trimmed);
  if (feature.type === "set") return text.split(separatorOf(feature)).map((name) => name.trim()).filter(Boolean);
  const digits = trimmed.replace("−", "-");
  return feature.type === "number" && DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

/** What to type in place of a text that is no number. */
export function numberAdvice(text) {
  const packed = text.replace(/[\s'’]/g, "");
  const readings = [
    /^[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+$/.test(packed) && packed.replaceAll(".", "").replace(",", "."),
    /^[+-]?[1-9]\d{0,2}([,\s'’]\d{3})+(\.\d+)?$/.test(text.trim()) && packed.replaceAll(",", ""),
  ].filter(Boolean);
  if (!readings.length) return "Type a number, such as 2.5, or leave it empty.";
  return `Type ${readings.join(" or ")}: a point for decimals, and nothing between thousands.`;
}
