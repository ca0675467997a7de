// Helpers for text. Whatever came from the watched program enters the page through text() alone.

// As the text report writes sizes.
function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1023.5; bytes /= 1024) ++unit;
  const whole = unit < 3 && (Math.abs(bytes) >= 10 || Number.isInteger(bytes));
  return `${bytes.toFixed(whole ? 0 : 1)} ${units[unit]}`;
}

function percent(part, whole) {
  return `${Math.round((100 * part) / Math.max(whole, 1))}%`;
}

function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

// Appends an element, given as "tag" or "tag.class".
function add(parent, tag, text = "") {
  const [name, ...classes] = tag.split(".");
  return parent.append(name).attr("class", classes.join(" ") || null).text(text);
}

function emptied(selector) {
  return d3.select(selector).text("");
}

function show(selector, shown) {
  d3.select(selector).property("hidden", !shown);
}

function addPlace(parent, at, withLibrary) {
  const line = add(add(parent, "div"), "code.place");
  add(line, "b", at.place);
  if (at.source) add(line, "span", at.source);
  if (withLibrary && at.via) add(parent, "div.faint", `via ${at.via}`);
}
