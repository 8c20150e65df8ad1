// The colours of rules, zones and tracks.

export const [SEA, ZONE, TRACK] = ["#0a1422", "#5eead4", "#6fa8dc"];

// From the seventh on, each is the colour that lies farthest in OKLab from those before it, and still shows on the sea.
const PALETTE = `#fbbf24 #fb7185 #a78bfa #a3e635 #38bdf8 #f1f5f9 #5d8717 #bf2cb1 #3380aa #b85d17
  #feb1fe #aaa380 #5d5df7 #10bf1e #fefe80 #db1056 #f764e2 #a37295 #dbc6b8 #10bf9c`.split(/\s+/);
const GOLDEN_ANGLE = 137.5;

/** The colour of the rule that was defined nth, from 0. */
export const nthColour = (n) => PALETTE[n] ?? `hsl(${(n * GOLDEN_ANGLE) % 360} 70% ${55 + 12 * (n % 3)}%)`;
