// Closed curves, as lists of [row, column] in the photograph's pixels. No function changes its input.

const N_POINTS = 72;
// A bend fades out over this share of the curve on either side, which is wide enough to stay smooth
// and narrow enough to draw a notch.
const BEND_REACH = 1 / 7;

export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];
export const distance = (a, b) => Math.hypot(...minus(a, b));
const cross = (a, b) => a[0] * b[1] - a[1] * b[0];
const along = (point, step, share) => [point[0] + share * step[0], point[1] + share * step[1]];
const indexOfLeast = (values) => values.indexOf(Math.min(...values));

export function bounds(curve) {
  const axes = [0, 1].map((axis) => curve.map((point) => point[axis]));
  const [low, high] = [Math.min, Math.max].map((extreme) => axes.map((values) => extreme(...values)));
  const size = minus(high, low);
  return { low, high, size, centre: along(low, size, 0.5) };
}

export const verticalRatio = (cup, disc) => bounds(cup).size[0] / bounds(disc).size[0];

export function circle(centre, radius) {
  return Array.from({ length: N_POINTS }, (_, i) => {
    const angle = (2 * Math.PI * i) / N_POINTS;
    return along(centre, [Math.sin(angle), Math.cos(angle)], radius);
  });
}

export const circleAcross = (a, b) => circle(along(a, minus(b, a), 0.5), distance(a, b) / 2);

export const nearestIndex = (curve, point) => indexOfLeast(curve.map((each) => distance(each, point)));

// Eight handles, clockwise from the top. The four with an `axis` are the curve's extremes.
export function handles(curve) {
  const { centre } = bounds(curve);
  const directions = [[-1, 0], [-1, 1], [0, 1], [1, 1], [1, 0], [1, -1], [0, -1], [-1, -1]];
  return directions.map(([down, right]) => {
    if (down && right) {
      const cosine = ([y, x]) => (y * down + x * right) / (Math.hypot(y, x) || 1);
      return { index: indexOfLeast(curve.map((point) => -cosine(minus(point, centre)))) };
    }
    const index = indexOfLeast(curve.map(([y, x]) => -(y * down + x * right)));
    return { index, axis: down ? 0 : 1, side: down || right };
  });
}

// Without a grip the curve moves. An extreme stretches it from the opposite side, and any other point bends it.
export function pull(curve, grip, step) {
  if (!grip) return curve.map((point) => along(point, step, 1));
  if (grip.side) {
    const { axis, side } = grip;
    const { low, high, size } = bounds(curve);
    const fixed = (side > 0 ? low : high)[axis];
    const factor = Math.max(size[axis] + side * step[axis], 2) / (size[axis] || 1);
    return curve.map((point) => point.with(axis, fixed + (point[axis] - fixed) * factor));
  }
  return curve.map((point, i) => {
    const apart = Math.abs(i - grip.index) / curve.length;
    const fading = Math.min(Math.min(apart, 1 - apart) / BEND_REACH, 1);
    return along(point, step, (1 + Math.cos(Math.PI * fading)) / 2);
  });
}

// How many times as far from the curve's centre its edge is as this point, in the same direction.
function room(curve, centre, point) {
  const ray = minus(point, centre);
  let furthest = 0;
  curve.forEach((start, i) => {
    const [offset, edge] = [minus(start, centre), minus(curve.at(i - 1), start)];
    const place = cross(offset, ray) / cross(ray, edge);
    if (Math.abs(place - 0.5) <= 0.500001) furthest = Math.max(furthest, cross(offset, edge) / cross(ray, edge));
  });
  return furthest || Infinity;
}

export const contains = (curve, point) => room(curve, bounds(curve).centre, point) >= 1;

// Where the cup crosses the disc's edge, it follows that edge.
export function within(cup, disc) {
  const { centre } = bounds(disc);
  return cup.map((point) => {
    const share = room(disc, centre, point);
    return share < 1 ? along(centre, minus(point, centre), share) : point;
  });
}
