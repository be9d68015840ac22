// Lays a graph out from top to bottom, in layers. It knows nothing of the page.

export const box = { width: 196, height: 50 };
const gap = { x: 20, y: 30 };
const margin = 16;
const sweeps = 12;

/**
 * @typedef {object} Spot a step's place, or a bend of an edge that crosses a layer
 * @property {number} x of its middle
 * @property {number} y of its top
 * @property {number} width
 * @property {Spot[]} above
 * @property {Spot[]} below
 * @typedef {{width: number, height: number, spots: Map<number, Spot>, routes: Spot[][]}} Layout with a route for each edge
 */

/** @type {(topology: Topology) => Layout} */
export function layout(topology) {
  const depths = layerOf(topology);
  /** @type {Spot[][]} */
  const layers = Array.from({ length: Math.max(0, ...depths.values()) + 1 }, () => []);
  /** @type {(depth: number, width: number) => Spot} */
  const add = (depth, width) => {
    const spot = { x: layers[depth].length * box.width, y: margin + depth * (box.height + gap.y), width, above: [], below: [] };
    layers[depth].push(spot);
    return spot;
  };
  const spots = new Map([...depths].map(([id, depth]) => [id, add(depth, box.width)]));
  const routes = topology.edges.map(({ from, to }) => {
    const route = [/** @type {Spot} */ (spots.get(from))];
    for (let depth = (depths.get(from) ?? 0) + 1; depth < (depths.get(to) ?? 0); depth++) route.push(add(depth, 0));
    route.push(/** @type {Spot} */ (spots.get(to)));
    for (let i = 1; i < route.length; i++) {
      route[i - 1].below.push(route[i]);
      route[i].above.push(route[i - 1]);
    }
    return route;
  });

  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (const layer of layers.toReversed()) align(layer, "below");
    for (const layer of layers) align(layer, "above");
  }
  const all = layers.flat();
  const left = Math.min(...all.map((s) => s.x - s.width / 2));
  for (const spot of all) spot.x += margin - left;
  const width = Math.max(0, ...all.map((s) => s.x + s.width / 2)) + margin;
  return { width, height: layers.length * (box.height + gap.y) - gap.y + 2 * margin, spots, routes };
}

/** @type {(topology: Topology) => Map<number, number>} each step below all that lead to it, and a source just above its first use */
function layerOf({ nodes, edges }) {
  const depths = new Map();
  for (const { id } of nodes) {
    depths.set(id, Math.max(0, ...edges.filter((e) => e.to === id).map((e) => (depths.get(e.from) ?? 0) + 1)));
  }
  for (const { id } of nodes) {
    const uses = edges.filter((e) => e.from === id).map((e) => depths.get(e.to));
    if (depths.get(id) === 0 && uses.length) depths.set(id, Math.max(0, Math.min(...uses) - 1));
  }
  return depths;
}

/**
 * Moves each spot as near to the middle of its neighbors on one side as the others
 * allow. Spots that would overlap join in a run, which stands at the mean of their wishes.
 * @type {(layer: Spot[], side: "above" | "below") => void}
 */
function align(layer, side) {
  for (const spot of layer) {
    if (spot[side].length) spot.x = spot[side].reduce((total, s) => total + s.x, 0) / spot[side].length;
  }
  layer.sort((a, b) => a.x - b.x);
  let packed = 0; // where a spot would be with no room to spare
  const offsets = layer.map((spot, i) => packed += i && (layer[i - 1].width + spot.width) / 2 + gap.x);
  /** @type {{total: number, size: number}[]} */
  const runs = [];
  layer.forEach((spot, i) => {
    const run = { total: spot.x - offsets[i], size: 1 };
    for (let last; (last = runs.at(-1)) && last.total / last.size > run.total / run.size; runs.pop()) {
      run.total += last.total;
      run.size += last.size;
    }
    runs.push(run);
  });
  runs.flatMap((run) => Array(run.size).fill(run.total / run.size)).forEach((shift, i) => layer[i].x = shift + offsets[i]);
}
