import { host, Logits, model, Plugin, Sequence } from "logitbox-sdk/assembly";

class Search {
  depth: i32 = 1;
}

class Branch extends Search {}

class Forced {}

/** Has names that the SDK has too, and is neither a search nor in need of a power. */
export class Companion extends Plugin {
  model: string = "";
  search: bool = false;
  run: i32 = 0;
  private forced: Forced | null = null;

  step(_sequence: Sequence, logits: Logits): void {
    if (this.forced === null)
      logits.add(host.sample(), f32(new Branch().depth + model.layerCount()));
  }
}
