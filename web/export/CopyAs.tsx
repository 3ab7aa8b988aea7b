import { useState } from "preact/hooks";
import { key } from "../api/key.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest } from "../api/types.ts";
import { linkToSettings } from "../settings/link.ts";
import { Dialog } from "../shell/Dialog.tsx";
import { asCurl, asPython } from "./commands.ts";

interface Props {
  /** What is copied, for a screen reader: "this run". */
  subject: string;
  request: () => ApiRequest;
  withLink?: boolean;
  /** Called where the form can't be made into a request. */
  onProblem?: (problem: Problem) => void;
}

export function CopyAs({ subject, request, withLink, onProblem }: Props) {
  const [shown, show] = useState<{ format: string; text: string; isCopied: boolean }>();
  const formats: Record<string, () => string> = {
    curl: () => asCurl(request(), !!key.value),
    Python: () => asPython(request(), !!key.value),
    ...(withLink && { link: linkToSettings }),
  };
  const copy = async (format: string) => {
    try {
      const text = formats[format]();
      show({ format, text, isCopied: await toClipboard(text) });
    } catch (error) {
      onProblem?.(Problem.from(error));
    }
  };
  return (
    <div class="copy-as">
      <span aria-hidden="true">Copy as</span>
      {Object.keys(formats).map((format) => (
        <button
          type="button"
          class="quiet"
          key={format}
          aria-label={`Copy ${subject} as ${format}`}
          onClick={() => copy(format)}
        >
          {format}
        </button>
      ))}
      {shown && (
        <Dialog
          title={`${shown.isCopied ? "Copied" : "Select and copy"} as ${shown.format}`}
          onClose={() => show(undefined)}
        >
          {() => (
            <>
              <textarea
                class="code copied"
                readOnly
                aria-label="Text to copy"
                rows={shown.text.split("\n").length}
                value={shown.text}
                onFocus={(event) => event.currentTarget.select()}
              />
              <p class="hint">{noteOn(shown.format)}</p>
            </>
          )}
        </Dialog>
      )}
    </div>
  );
}

function noteOn(format: string): string {
  if (format === "link") return "It holds this view's text and settings, and never your API key.";
  if (key.value) return "Set the variable LOGITBOX_KEY to your key before you run it.";
  return format === "curl" ? "For a Unix shell." : "It needs only the standard library.";
}

/** Browsers have no clipboard for a page on plain HTTP, unless it is on this machine. */
async function toClipboard(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return false;
  }
}
