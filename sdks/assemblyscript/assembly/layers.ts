import { layers } from "./imports";
import { Logits } from "./logits";
import { RESULT, takeFloats, takeList } from "./memory";

/** A layer's output at the newest token. Make one in `start`, and read it in `step`. */
export class LayerState {
  private constructor(readonly layer: i32) {}

  static watch(layer: i32): LayerState {
    layers.watchState(layer);
    return new LayerState(layer);
  }

  read(): f32[] {
    layers.state(this.layer, RESULT);
    return takeList<f32>(RESULT);
  }
}

/** The same, through the model's final norm and head. */
export class LayerLogits {
  private constructor(readonly layer: i32) {}

  static watch(layer: i32): LayerLogits {
    layers.watchLogits(layer);
    return new LayerLogits(layer);
  }

  read(): Logits {
    layers.logits(this.layer, RESULT);
    return new Logits(takeFloats(RESULT));
  }
}
