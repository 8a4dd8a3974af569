// The borders that can be dragged to resize a panel.

import { byId, drag } from "#viewer/ui/dom.js";

/**
 * @param {string} panel Its id. The style sheet sizes it by `--ID-size`.
 * @param {(box: DOMRect, pointer: PointerEvent) => number} sizeAt
 */
function splitter(panel, sizeAt) {
  const handle = byId(`${panel}-splitter`);
  handle.onpointerdown = (press) => {
    const box = byId(panel).getBoundingClientRect();
    drag(handle, press, (pointer) => {
      byId("app").style.setProperty(`--${panel}-size`, `${Math.max(0, sizeAt(box, pointer))}px`);
    });
  };
}

export function startSplitters() {
  splitter("tracks", (box, pointer) => pointer.clientY - box.top);
  splitter("source", (box, pointer) => box.bottom - pointer.clientY);
  splitter("assembly", (box, pointer) => box.bottom - pointer.clientY);
  splitter("side", (box, pointer) => box.right - pointer.clientX);
}
