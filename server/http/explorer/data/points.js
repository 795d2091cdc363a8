// The stored points that are in hand: the selected one, which follows other writers, and the hovered one's name.

import * as api from "../core/api.js";
import { feed, versionOf } from "../core/feed.js";
import { update } from "../core/state.js";
import { toast } from "../core/toast.js";

const LINGER_MS = 80; // A pointer that only passes over a point asks nothing.

export const select = (id) => update({ selectedId: id, draft: null });
export const closeCard = () => select(null);

async function loadSelected({ index, selectedId }, signal, publish) {
  const row = await api.getPoint(index, selectedId, signal);
  publish(row ?? null);
  if (row) return;
  closeCard();
  toast(`Point ${selectedId} is no longer there.`);
}

async function loadNamed({ index, hovered }, signal, publish) {
  await new Promise((resolve) => setTimeout(resolve, LINGER_MS));
  publish((await api.getPoint(index, hovered.id, signal)) ?? null);
}

export function startPoints() {
  feed("selected", {
    question: ({ selectedId }) => selectedId !== null && [selectedId],
    load: loadSelected,
    // Live hears of a move before the list of indexes tells of it.
    version: ({ index, moving, selectedId }) =>
      `${versionOf(index)} ${moving?.rows.find(({ id }) => id === selectedId)?.point}`,
  });
  feed("named", {
    question: ({ hovered, index }) => hovered && !hovered.fields && index.fields.length > 0 && [hovered.id],
    load: loadNamed,
    version: () => null,
  });
}
