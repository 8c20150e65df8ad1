"use strict";
/**
 * A canvas map of zones, tracks and matches, with no dependencies and no knowledge of the page around it.
 *
 *   const map = new CepdbMap(canvas, {plane, world, onPick});
 *   map.show({zones, tracks, matches});
 *   map.fit();
 *
 * A zone is {name, geometry}, a match {color, geometry}, both in GeoJSON; a track is {joined, xy: [x, y, …]}.
 * `world` is a list of such xy rings. `onPick` gets the zones and matches under a click, nearest match first.
 * Longitude and latitude are drawn in Web Mercator, scaled so that the world is 360 wide; a plane is drawn as it is.
 */
class CepdbMap {
  static COLORS = {
    sea: "#0a1422", land: "#15233a", border: "#2a3d58", grid: "#93a4ba1c", label: "#93a4ba",
    track: "#6fa8dc70", zone: "#5eead4", zoneFill: "#5eead41c", selected: "#ffffff",
  };
  static METRES_PER_DEGREE = 111319.5;
  // Below this many pixels a degree the outline is a guide. Closer in, its coasts are kilometres off and mislead.
  static OUTLINE_UP_TO = 250;

  constructor(canvas, { plane = false, world = null, onPick = () => {} } = {}) {
    Object.assign(this, { canvas, plane, onPick, x: 0, y: 0, scale: 1, selected: null, width: 1, height: 1 });
    this.context = canvas.getContext("2d");
    this.world = (world ?? []).map((xy) => this.#path(xy, "ring"));
    this.show({});
    this.#listen();
    this.#resize();
    new ResizeObserver(() => this.#resize()).observe(canvas);
  }

  /** Replaces what is drawn, keeping the view. */
  show({ zones = [], tracks = [], matches = [] }) {
    const shaped = (item) => ({ item, paths: item.geometry ? this.#paths(item.geometry) : [] });
    this.zones = zones.map(shaped);
    this.matches = matches.map(shaped);
    this.tracks = tracks.map((track) => this.#path(track.xy, track.joined && track.xy.length > 2 ? "line" : "dots"));
    this.#redraw();
  }

  /** Marks one zone or match, or none, and brings it into view if asked. */
  select(item, reveal = false) {
    this.selected = item;
    const paths = [...this.matches, ...this.zones].find((shape) => shape.item === item)?.paths ?? [];
    if (reveal && paths.length) this.#frame(paths, this.scale);
    this.#redraw();
  }

  /** Frames the matches and tracks. Zones count only on a floor plan or alone: they may cover the world. */
  fit() {
    const of = (shapes) => shapes.flatMap((shape) => shape.paths);
    const events = [...of(this.matches), ...this.tracks];
    const paths = this.plane || !events.length ? [...events, ...of(this.zones)] : events;
    this.#frame(paths.length ? paths : this.world, this.plane ? 100 : 1e5);
    this.#redraw();
  }

  /** Zooms by a factor, keeping one pixel where it is. */
  zoom(factor, px = this.width / 2, py = this.height / 2) {
    const [least, most] = this.plane ? [1e-5, 1e4] : [Math.min(this.width, this.height) / 400, 1e7];
    const scale = Math.min(most, Math.max(least, this.scale * factor));
    this.x += (px - this.width / 2) * (1 / this.scale - 1 / scale);
    this.y += (py - this.height / 2) * (1 / this.scale - 1 / scale);
    this.scale = scale;
    this.pan(0, 0);
  }

  /** Moves the picture by pixels. */
  pan(dx, dy) {
    this.x -= dx / this.scale;
    this.y -= dy / this.scale;
    if (!this.plane) this.y = Math.max(-180, Math.min(180, this.y));
    this.#redraw();
  }

  // Geometry

  #northing(y) {
    if (this.plane) return -y;
    return (-Math.asinh(Math.tan((Math.max(-85, Math.min(85, y)) * Math.PI) / 180)) * 180) / Math.PI;
  }

  #latitude(y) {
    return this.plane ? -y : (Math.atan(Math.sinh((-y * Math.PI) / 180)) * 180) / Math.PI;
  }

  /** Projected coordinates and their box. An edge goes the short way across the antimeridian. */
  #path(coordinates, kind) {
    const xy = Float64Array.from(coordinates);
    const box = [Infinity, Infinity, -Infinity, -Infinity];
    for (let i = 0; i < xy.length; i += 2) {
      if (!this.plane && i && kind !== "dots") {
        const step = coordinates[i] - coordinates[i - 2];
        xy[i] = xy[i - 2] + (Math.abs(step) === 360 ? step : step - 360 * Math.round(step / 360));
      }
      xy[i + 1] = this.#northing(xy[i + 1]);
      box[0] = Math.min(box[0], xy[i]);
      box[1] = Math.min(box[1], xy[i + 1]);
      box[2] = Math.max(box[2], xy[i]);
      box[3] = Math.max(box[3], xy[i + 1]);
    }
    return { xy, box, kind };
  }

  #paths({ type, coordinates, geometries }) {
    if (geometries) return geometries.flatMap((geometry) => this.#paths(geometry));
    const depth = { Point: -1, MultiPoint: 0, LineString: 0, MultiLineString: 1, Polygon: 1, MultiPolygon: 2 }[type];
    const lists = depth < 0 ? [[coordinates]] : [coordinates].flat(depth);
    const kind = type.endsWith("Point") ? "points" : type.endsWith("Polygon") ? "ring" : "line";
    return lists.map((list) => this.#path(list.flatMap((point) => point.slice(0, 2)), kind));
  }

  #frame(paths, closest) {
    const extent = (shift) => paths.filter((path) => path.xy.length).reduce((all, { box }) => {
      const by = box[2] < 0 ? shift : 0;
      const [west, east] = [Math.min(all[0], box[0] + by), Math.max(all[2], box[2] + by)];
      return [west, Math.min(all[1], box[1]), east, Math.max(all[3], box[3])];
    }, [Infinity, Infinity, -Infinity, -Infinity]);
    const [plain, pacific] = [extent(0), extent(this.plane ? 0 : 360)];
    const [west, top, east, bottom] = pacific[2] - pacific[0] < (plain[2] - plain[0]) / 2 ? pacific : plain;
    if (west > east) return;
    [this.x, this.y] = [(west + east) / 2, (top + bottom) / 2];
    this.scale = Math.min(closest, 0.92 * Math.min(this.width / (east - west), this.height / (bottom - top)));
  }

  /** Calls `visit` with the pixel of the origin, once for each copy of the world in which the path is in view. */
  #copies({ box }, visit) {
    const [reachX, reachY] = [(this.width / 2 + 20) / this.scale, (this.height / 2 + 20) / this.scale];
    if (box[1] > this.y + reachY || box[3] < this.y - reachY) return;
    const [from, to] = [this.x - reachX - box[2], this.x + reachX - box[0]];
    const top = this.height / 2 - this.y * this.scale;
    for (let shift = this.plane ? 0 : 360 * Math.ceil(from / 360); from <= shift && shift <= to; shift += 360) {
      visit(this.width / 2 + (shift - this.x) * this.scale, top);
      if (this.plane) break;
    }
  }

  #eachPixel(path, visit) {
    const { xy } = path;
    this.#copies(path, (left, top) => {
      for (let i = 0; i < xy.length; i += 2) visit(left + xy[i] * this.scale, top + xy[i + 1] * this.scale, i);
    });
  }

  /** The paths in pixels, without the vertices that fall on the one before. */
  #outline(paths) {
    const outline = new Path2D();
    for (const path of paths) {
      let lastX, lastY;
      this.#eachPixel(path, (x, y, i) => {
        if (i && i < path.xy.length - 2 && Math.abs(x - lastX) + Math.abs(y - lastY) < 1.5) return;
        if (i) outline.lineTo(x, y);
        else outline.moveTo(x, y);
        [lastX, lastY] = [x, y];
      });
    }
    return outline;
  }

  // Drawing

  #resize() {
    this.width = Math.max(1, this.canvas.clientWidth);
    this.height = Math.max(1, this.canvas.clientHeight);
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.#redraw();
  }

  #redraw() {
    this.pending ||= requestAnimationFrame(() => {
      this.pending = 0;
      this.#draw();
    });
  }

  #draw() {
    const { context: c, width, height } = this;
    const { COLORS } = CepdbMap;
    c.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    Object.assign(c, { fillStyle: COLORS.sea, font: "11px system-ui, sans-serif", lineJoin: "round" });
    c.fillRect(0, 0, width, height);
    if (this.scale < CepdbMap.OUTLINE_UP_TO) this.#paint(this.#outline(this.world), COLORS.border, 1, COLORS.land);
    this.#drawGrid();
    // A line one device pixel wide takes the browser's fast path, which a week of tracks needs.
    for (const track of this.tracks) {
      if (track.kind === "line") this.#paint(this.#outline([track]), COLORS.track, 1 / devicePixelRatio);
      // A line ends in a dot, so that one that never moved still shows.
      const dots = track.kind === "line" ? { ...track, xy: track.xy.subarray(-2) } : track;
      c.fillStyle = COLORS.track;
      this.#eachPixel(dots, (x, y) => c.fillRect(x - 1.25, y - 1.25, 2.5, 2.5));
    }
    for (const zone of this.zones) this.#drawShape(zone, COLORS.zone, COLORS.zoneFill, 1);
    for (const match of this.matches) this.#drawShape(match, match.item.color, match.item.color + "30", 1.5);
    this.#drawZoneNames();
    const selected = [...this.matches, ...this.zones].find((shape) => shape.item === this.selected);
    if (selected) this.#drawShape(selected, selected.item.color ?? COLORS.zone, null, 2.5, true);
    this.#drawScaleBar();
  }

  #paint(outline, stroke, lineWidth, fill = null) {
    Object.assign(this.context, { strokeStyle: stroke, lineWidth });
    if (fill) {
      this.context.fillStyle = fill;
      this.context.fill(outline, "evenodd");
    }
    this.context.stroke(outline);
  }

  #drawShape({ paths }, color, fill, lineWidth, selected = false) {
    const edge = selected ? CepdbMap.COLORS.selected : color;
    const rings = paths.filter((path) => path.kind === "ring");
    if (rings.length) this.#paint(this.#outline(rings), edge, lineWidth, fill);
    for (const path of paths.filter((other) => other.kind !== "ring")) {
      if (path.xy.length > 2) this.#paint(this.#outline([path]), edge, lineWidth);
      if (path.kind !== "points") continue;
      this.#eachPixel(path, (x, y) => {
        const dot = new Path2D();
        dot.arc(x, y, selected ? 7 : 4.5, 0, 2 * Math.PI);
        this.#paint(dot, selected ? edge : CepdbMap.COLORS.sea, selected ? lineWidth : 1, color);
      });
    }
  }

  /** Names the zones that are big enough on screen, leaving out a name that would cover another. */
  #drawZoneNames() {
    const c = this.context;
    const placed = [];
    const size = ({ box }) => Math.max(box[2] - box[0], box[3] - box[1]);
    for (const { item, paths } of this.zones) {
      const largest = paths.reduce((a, b) => (size(b) > size(a) ? b : a), paths[0]);
      if (!largest || size(largest) * this.scale < 36) continue;
      const name = item.name.length > 40 ? item.name.slice(0, 40) + "…" : item.name;
      const half = c.measureText(name).width / 2;
      this.#copies(largest, (left, top) => {
        const x = left + ((largest.box[0] + largest.box[2]) / 2) * this.scale;
        const y = top + ((largest.box[1] + largest.box[3]) / 2) * this.scale;
        if (placed.some((at) => Math.abs(at.x - x) < at.half + half + 6 && Math.abs(at.y - y) < 16)) return;
        placed.push({ x, y, half });
        this.#label(name, x - half, y + 4, CepdbMap.COLORS.zone);
      });
    }
  }

  #label(text, x, y, color = CepdbMap.COLORS.label) {
    Object.assign(this.context, { strokeStyle: CepdbMap.COLORS.sea, lineWidth: 3, fillStyle: color });
    this.context.strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  /** The greatest 1, 2 or 5 times a power of ten that is at most `limit`. */
  static #round(limit) {
    const power = 10 ** Math.floor(Math.log10(limit));
    return power * ([5, 2].find((digit) => digit * power <= limit) ?? 1);
  }

  #drawGrid() {
    const { width, height, scale } = this;
    const round = CepdbMap.#round(260 / scale);
    const step = !this.plane && round > 10 ? 30 : round;
    const caption = (value, positive, negative) => {
      const number = Number(value.toFixed(7));
      return this.plane ? `${number} m` : `${Math.abs(number)}°${number < 0 ? negative : positive}`;
    };
    const grid = new Path2D();
    for (let n = Math.ceil((this.x - width / 2 / scale) / step), x; (x = width / 2 + (n * step - this.x) * scale) < width; n++) {
      grid.moveTo(x, 0);
      grid.lineTo(x, height);
      const east = this.plane ? n * step : n * step - 360 * Math.round((n * step) / 360);
      if (x > 50) this.#label(caption(east, "E", "W"), x + 4, 14);
    }
    const [south, north] = [1, -1].map((side) => this.#latitude(this.y + (side * height) / 2 / scale));
    for (let n = Math.ceil(south / step); n * step < north; n++) {
      const y = height / 2 + (this.#northing(n * step) - this.y) * scale;
      grid.moveTo(0, y);
      grid.lineTo(width, y);
      if (y > 130 && y < height - 45) this.#label(caption(n * step, "N", "S"), 6, y - 4);
    }
    this.#paint(grid, CepdbMap.COLORS.grid, 1);
  }

  #drawScaleBar() {
    const unit = this.plane ? 1 : CepdbMap.METRES_PER_DEGREE * Math.cos((this.#latitude(this.y) * Math.PI) / 180);
    const metres = CepdbMap.#round((130 * unit) / this.scale);
    const y = this.height - 14;
    this.#paint(new Path2D(`M14 ${y - 5}v5h${(metres / unit) * this.scale}v-5`), CepdbMap.COLORS.selected, 1.5);
    const text = metres >= 1000 ? `${metres / 1000} km` : `${Number(metres.toPrecision(1))} m`;
    this.#label(text, 19, y - 6, CepdbMap.COLORS.selected);
  }

  // Input

  #pick(px, py) {
    const distance = ({ paths }) => {
      let nearest = Infinity;
      for (const path of paths) this.#eachPixel(path, (x, y) => (nearest = Math.min(nearest, Math.hypot(x - px, y - py))));
      const outline = this.#outline(paths.filter((path) => path.kind !== "points"));
      const at = [px * devicePixelRatio, py * devicePixelRatio];
      this.context.lineWidth = 8;
      const inside = paths.some((path) => path.kind === "ring") && this.context.isPointInPath(outline, ...at, "evenodd");
      return inside || this.context.isPointInStroke(outline, ...at) ? Math.min(nearest, 9) : nearest;
    };
    const hits = (shapes) => shapes.map((shape) => [distance(shape), shape.item])
      .filter(([pixels]) => pixels < 10).reverse().sort((a, b) => a[0] - b[0]).map(([, item]) => item);
    this.onPick({ matches: hits(this.matches), zones: hits(this.zones) });
  }

  #listen() {
    const on = (name, handler) => this.canvas.addEventListener(name, handler, { passive: false });
    const pointers = new Map();
    let moved = 0;
    on("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      if (!pointers.size) moved = 0;
      pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    });
    on("pointermove", ({ pointerId, offsetX: x, offsetY: y }) => {
      if (!pointers.has(pointerId)) return;
      const [fromX, fromY] = pointers.get(pointerId);
      const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
      pointers.set(pointerId, [x, y]);
      moved += Math.hypot(x - fromX, y - fromY);
      if (!other) return this.pan(x - fromX, y - fromY);
      const spread = (atX, atY) => Math.max(1, Math.hypot(atX - other[0], atY - other[1]));
      this.zoom(spread(x, y) / spread(fromX, fromY), ...other);
    });
    on("pointerup", (event) => pointers.delete(event.pointerId) && moved < 5 && this.#pick(event.offsetX, event.offsetY));
    on("pointercancel", (event) => pointers.delete(event.pointerId));
    on("dblclick", (event) => this.zoom(2, event.offsetX, event.offsetY));
    on("wheel", (event) => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / (event.deltaMode ? 10 : 300)), event.offsetX, event.offsetY);
    });
    on("keydown", (event) => {
      const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[event.key];
      const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
      if (event.ctrlKey || event.metaKey || !(step || factor)) return;
      event.preventDefault();
      if (step) this.pan(...step);
      else this.zoom(factor);
    });
  }
}
