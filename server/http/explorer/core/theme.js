// Light or dark. The style sheet owns the colours, and the canvases get theirs from it.

import { byId, element } from "./dom.js";
import { update } from "./state.js";

const NAMES = ["ground", "land", "coast", "text", "faint", "grid", "near", "far", "block", "curve", "zone", "moving"];
const RAMP_STOPS = { density: 3, depth: 4, heat: 4 };
const STORAGE_KEY = "znear-theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

export const css = ([red, green, blue], alpha = 1) => `rgb(${red} ${green} ${blue} / ${alpha})`;

/** The colour `share` of the way along evenly spaced stops. */
export function along(stops, share) {
  const position = share * (stops.length - 1);
  const from = Math.min(Math.floor(position), stops.length - 2);
  return stops[from].map((value, channel) =>
    Math.round(value + (stops[from + 1][channel] - value) * (position - from)),
  );
}

function readPalette() {
  const probe = root.appendChild(element("i"));
  const colour = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe)
      .color.match(/[\d.]+/g)
      .slice(0, 3)
      .map(Number);
  };
  const palette = Object.fromEntries(NAMES.map((name) => [name, colour(name)]));
  for (const [ramp, length] of Object.entries(RAMP_STOPS))
    palette[ramp] = Array.from({ length }, (_, stop) => colour(`${ramp}-${stop}`));
  probe.remove();
  update({ palette });
}

/** A browser may forbid storage, and the choice then lasts as long as the page. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function startTheme() {
  root.dataset.theme = withStorage((storage) => storage.getItem(STORAGE_KEY)) ?? "system";
  byId("theme").addEventListener("click", () => {
    root.dataset.theme = root.dataset.theme !== "system" ? "system" : systemDark.matches ? "light" : "dark";
    withStorage((storage) => storage.setItem(STORAGE_KEY, root.dataset.theme));
    readPalette();
  });
  systemDark.addEventListener("change", () => {
    root.dataset.theme = "system";
    readPalette();
  });
  readPalette();
}
