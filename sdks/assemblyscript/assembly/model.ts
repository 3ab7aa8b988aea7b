// What a sampler can ask of the model itself. `steer`, `takeBack` and `draftWith` each need a power,
// which the operator must give to the plugin.

import { companions, prompt, request, steering } from "./imports";
import { utf8 } from "./memory";

/** The model's blocks. Layer 0 is the output of the first. */
export function layerCount(): i32 {
  return request.layerCount();
}

/** The numbers in one layer's state. */
export function stateWidth(): i32 {
  return request.stateWidth();
}

/** Checks a layer as a client gives it, where a negative one counts from the end. -1 if there is none. */
export function layer(number: i32): i32 {
  const count = layerCount();
  if (number < -count || number >= count) return -1;
  return number < 0 ? number + count : number;
}

/** Adds `vector` to a layer's output at every position, the prompt's too. Only in `start`. */
export function steer(layer: i32, vector: f32[]): void {
  steering.add(layer, vector.dataStart, vector.length);
}

/**
 * Takes back the prompt's last `count` tokens. The generated text must then begin with their bytes,
 * which the client isn't sent again. The plugin's own `Sequence` keeps them. Only in `start`.
 */
export function takeBack(count: i32): void {
  prompt.takeBack(count);
}

/** Has another model guess up to `most` tokens, ending with one below `minProbability`. Only in `start`. */
export function draftWith(model: string, most: i32, minProbability: f32): void {
  const name = utf8(model);
  companions.draftWith(changetype<usize>(name), name.byteLength, most, minProbability);
}
