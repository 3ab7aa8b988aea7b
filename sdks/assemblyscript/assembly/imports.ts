// The imports of wit/model.wit, as the canonical ABI flattens them. build.mjs gives them their names
// there. The compiler leaves out those that a plugin doesn't call, and with them their powers.

export declare namespace request {
  function layerCount(): u32;
  function stateWidth(): u32;
  function sample(): u32;
}

export declare namespace companions {
  function follow(
    hasModel: bool,
    model: usize,
    modelLength: i32,
    isText: bool,
    opening: usize,
    openingLength: i32,
  ): u32;
  function logits(companion: u32, result: usize): void;
  function draftWith(model: usize, modelLength: i32, most: u32, minProbability: f32): void;
}

export declare namespace layers {
  function watchState(layer: u32): void;
  function watchLogits(layer: u32): void;
  function state(layer: u32, result: usize): void;
  function logits(layer: u32, result: usize): void;
}

export declare namespace steering {
  function add(layer: u32, vector: usize, length: i32): void;
}

export declare namespace prompt {
  function takeBack(count: u32): void;
}

export declare namespace branches {
  function fork(branch: u32): u32;
  function discard(branch: u32): void;
  function advance(branches: usize, length: i32): void;
  function best(branch: u32, count: u32, result: usize): void;
  function draw(branch: u32, hasNumber: bool, number: f64, result: usize): void;
  function allowedMass(branch: u32): f64;
  function mayEnd(branch: u32): bool;
  function extend(branch: u32, token: u32): bool;
  function cut(branch: u32, length: u32): void;
  function reseed(branch: u32, sample: u32): void;
  function inspect(branch: u32, result: usize): void;
  function tokens(branch: u32, result: usize): void;
  function commitShared(): void;
  function commit(branch: u32): void;
}
