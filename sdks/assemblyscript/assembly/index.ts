import * as host from "./host";
import * as vocab from "./vocab";

export { BANNED, Logits } from "./logits";
export { FinishReason, Plugin, Verdict } from "./plugin";
export { Sequence, Token } from "./sequence";
export { Softmax } from "./softmax";
export { host, vocab };
