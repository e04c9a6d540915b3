import type { ComponentChildren } from "preact";
import { render } from "preact-render-to-string";
import { STYLES } from "./styles.ts";

/** Whatever text a page holds, it can run nothing and fetch nothing. */
const POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/** A whole self-contained page. `extraStyles` is the caller's own CSS, never a user's text. */
export function renderPage(title: string, body: ComponentChildren, extraStyles = ""): string {
  const page = (
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta http-equiv="Content-Security-Policy" content={POLICY} />
        <title>{title}</title>
        <style dangerouslySetInnerHTML={{ __html: STYLES + extraStyles }} />
      </head>
      <body>
        <main>{body}</main>
      </body>
    </html>
  );
  return `<!doctype html>\n${render(page)}\n`;
}
