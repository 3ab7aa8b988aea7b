/** From here on a weight counts as 0, which is far below what an f32 sum can tell. */
const WIDEST_GAP: f32 = 60;

/** Logits summed in f32 before their sum joins the f64 total. */
const BLOCK = 256;

/** The probabilities that logits stood for when this was made. */
export class Softmax {
  /** The best token's logit. */
  readonly highest: f32;
  /** The mean surprise, in nats. */
  readonly entropy: f64;
  private logTotal: f64;

  constructor(values: StaticArray<f32>) {
    const top = highest(values);
    let total: f64 = 0;
    let gaps: f64 = 0;
    for (let block = 0; block < values.length; block += BLOCK) {
      let totalLanes = f32x4.splat(0);
      let gapLanes = f32x4.splat(0);
      for (let token = block; token < min(block + BLOCK, values.length); token += 4) {
        const below = f32x4.sub(f32x4.splat(top), four(values, token));
        const gap = f32x4.pmin(below, f32x4.splat(WIDEST_GAP));
        const weight = weights(gap);
        totalLanes = f32x4.add(totalLanes, weight);
        gapLanes = f32x4.add(gapLanes, f32x4.mul(weight, gap));
      }
      total += sum(totalLanes);
      gaps += sum(gapLanes);
    }
    this.highest = top;
    this.logTotal = Math.log(total);
    this.entropy = gaps / total + Math.log(total);
  }

  /** `-ln p` of a token with this logit. */
  surprise(logit: f32): f64 {
    return f64(this.highest) - f64(logit) + this.logTotal;
  }

  /** Of a token with this logit. */
  probability(logit: f32): f64 {
    return Math.exp(-this.surprise(logit));
  }

  /** The logit of a token with this probability. */
  logitOf(probability: f64): f32 {
    return f32(f64(this.highest) + Math.log(probability) + this.logTotal);
  }
}

export function highest(values: StaticArray<f32>): f32 {
  let lanes = f32x4.splat(-Infinity);
  for (let token = 0; token < values.length; token += 4) {
    lanes = f32x4.pmax(lanes, four(values, token));
  }
  const low = max(f32x4.extract_lane(lanes, 0), f32x4.extract_lane(lanes, 1));
  return max(low, max(f32x4.extract_lane(lanes, 2), f32x4.extract_lane(lanes, 3)));
}

/** The logits from `first` on. Those past the end count as banned. */
function four(values: StaticArray<f32>, first: i32): v128 {
  const left = values.length - first;
  if (left >= 4) return v128.load(changetype<usize>(values) + 4 * first);
  const second = left > 1 ? values[first + 1] : f32(-Infinity);
  return f32x4(values[first], second, left > 2 ? values[first + 2] : f32(-Infinity), -Infinity);
}

function sum(lanes: v128): f32 {
  const low = f32x4.extract_lane(lanes, 0) + f32x4.extract_lane(lanes, 1);
  return low + f32x4.extract_lane(lanes, 2) + f32x4.extract_lane(lanes, 3);
}

/** `e^-gap`, as a power of 2 times a series for the rest. */
function weights(gap: v128): v128 {
  const power = f32x4.nearest(f32x4.mul(gap, f32x4.splat(Mathf.LOG2E)));
  const rest = f32x4.sub(f32x4.mul(power, f32x4.splat(Mathf.LN2)), gap);
  let series = f32x4.add(f32x4.mul(rest, f32x4.splat(1.0 / 120.0)), f32x4.splat(1.0 / 24.0));
  series = f32x4.add(f32x4.mul(series, rest), f32x4.splat(1.0 / 6.0));
  series = f32x4.add(f32x4.mul(series, rest), f32x4.splat(0.5));
  series = f32x4.add(f32x4.mul(series, rest), f32x4.splat(1));
  series = f32x4.add(f32x4.mul(series, rest), f32x4.splat(1));
  const scaled = i32x4.sub(series, i32x4.shl(i32x4.trunc_sat_f32x4_s(power), 23));
  return v128.and(scaled, f32x4.lt(gap, f32x4.splat(WIDEST_GAP)));
}
