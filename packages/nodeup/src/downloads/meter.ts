import { basename } from "node:path";
import { type Clock, MiB, type Terminal } from "@nodeboot/daemon";
import { shownUrl } from "./request.ts";

const REDRAW_MS = 100;
const NAME_LIMIT = 16;

/** Shows the downloads under way on a terminal's last line. */
export class DownloadMeter {
  readonly #terminal: Pick<Terminal, "showLastLine">;
  readonly #clock: Clock;
  readonly #active = new Map<string, { bytes: number; total: number | undefined }>();
  #drawnAt = -Infinity;

  constructor(terminal: Pick<Terminal, "showLastLine">, clock: Clock) {
    this.#terminal = terminal;
    this.#clock = clock;
  }

  advanced(url: string, bytes: number, total: number | undefined): void {
    this.#active.set(url, { bytes, total });
    if (this.#clock.monotonic() - this.#drawnAt >= REDRAW_MS) this.#draw();
  }

  ended(url: string): void {
    if (this.#active.delete(url)) this.#draw();
  }

  #draw(): void {
    this.#drawnAt = this.#clock.monotonic();
    const parts = [...this.#active].map(([url, { bytes, total }]) => {
      // The version and the platform would leave no room for the other downloads.
      const name = basename(shownUrl(url))
        .replace(/(-linux|-v?\d|\.).*/, "")
        .slice(0, NAME_LIMIT);
      const size = `${((total ?? bytes) / MiB).toFixed(0)} MiB`;
      return total ? `${name} ${Math.floor((100 * bytes) / total)}% of ${size}` : `${name} ${size}`;
    });
    this.#terminal.showLastLine(parts.length > 0 ? `downloading ${parts.join(", ")}` : "");
  }
}
