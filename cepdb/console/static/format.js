// Values as people read them. All times are UTC.

const PALETTE = ["#fbbf24", "#fb7185", "#a78bfa", "#a3e635", "#fb923c", "#f0abfc", "#38bdf8", "#f1f5f9"];
const colours = new Map();

export const canonical = (name) => name.toUpperCase().replace(/[_ ]/g, "-");

/** A rule keeps its colour for as long as the page is open. */
export function colour(rule) {
  const key = canonical(rule);
  if (!colours.has(key)) colours.set(key, PALETTE[colours.size % PALETTE.length]);
  return colours.get(key);
}

export const iso = (moment) => new Date(moment).toISOString();
export const time = (moment) => iso(moment).slice(0, 19).replace("T", " ");
export const count = new Intl.NumberFormat("en").format;
export const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const distance = (metres) => (metres < 1000 ? `${+metres.toPrecision(3)} m` : `${count(+(metres / 1000).toPrecision(3))} km`);
export const summary = (attrs) => attrs.map(([name, value]) => `${name} ${value}`).join(" · ");

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${+(seconds / size).toFixed(1)} ${unit}`;
}

/** The value of a datetime-local input, read as UTC. */
export const entered = (input) => (input.value ? iso(`${input.value}Z`) : null);

export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
