// Principal components of a sample, by power iteration. The covariance matrix is never formed, so thousands of
// dimensions cost no more than their coordinates.

const MOST_COORDINATES = 200_000;
const ROUNDS = 24;

export function dot(a, b) {
  let sum = 0;
  for (let axis = 0; axis < a.length; axis++) sum += a[axis] * b[axis];
  return sum;
}

function addScaled(vector, other, factor) {
  for (let axis = 0; axis < vector.length; axis++) vector[axis] += factor * other[axis];
}

export function normalized(vector) {
  const length = Math.sqrt(dot(vector, vector));
  return vector.map((x) => x / length);
}

/** At most `most` of the items, evenly spread and in order. */
export function thinned(items, most) {
  const stride = Math.ceil(items.length / most);
  return items.filter((_, at) => at % stride === 0);
}

function centred(points) {
  const mean = new Float64Array(points[0].length);
  for (const point of points) addScaled(mean, point, 1 / points.length);
  return points.map((point) => mean.map((middle, axis) => point[axis] - middle));
}

function withoutParts(vector, components) {
  for (const { direction } of components) addScaled(vector, direction, -dot(vector, direction));
  return vector;
}

function nextComponent(points, found, totalVariance) {
  // A fixed start keeps the picture from flipping between visits.
  const start = points[0].map((_, axis) => 1.5 + Math.sin((axis + 1) ** 2 * (found.length + 1)));
  let direction = normalized(withoutParts(start, found));
  let share = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const image = new Float64Array(direction.length);
    for (const point of points) addScaled(image, point, dot(point, direction) / totalVariance);
    const strength = dot(withoutParts(image, found), direction);
    if (!(strength > 1e-12)) break; // The points have no more directions, and any new one will do.
    [direction, share] = [normalized(image), strength];
  }
  return { direction, share };
}

/** The first `count` components: each a unit `direction`, and its `share` of the variance. */
export function principalComponents(sample, count) {
  const points = centred(thinned(sample, Math.max(MOST_COORDINATES / sample[0].length, 200)));
  const totalVariance = points.reduce((sum, point) => sum + dot(point, point), 0);
  const found = [];
  while (found.length < count) found.push(nextComponent(points, found, totalVariance));
  return found;
}
