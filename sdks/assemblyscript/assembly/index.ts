import * as host from "./host";
import * as model from "./model";
import * as vocab from "./vocab";

export { Companion } from "./companion";
export { Forced } from "./forced";
export { LayerLogits, LayerState } from "./layers";
export { BANNED, Logits } from "./logits";
export { FinishReason, Plugin, Verdict } from "./plugin";
export { Branch, BranchState, Choice, Search } from "./search";
export { Sequence, Token } from "./sequence";
export { Softmax } from "./softmax";
export { host, model, vocab };
