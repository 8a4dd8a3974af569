// Building the page. Strings only ever become text nodes, never markup.

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (element === null) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties Or just the class.
 * @param {(Node | string)[]} children
 */
export function el(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...children);
  return element;
}

/**
 * Something that is in force until its cross is clicked.
 * @param {string} text
 * @param {string} title
 * @param {() => void} undo
 */
export function chip(text, title, undo) {
  const cross = el("button", { className: "icon", ariaLabel: `Undo ${text}`, onclick: undo }, "×");
  return el("span", { className: "chip", title }, el("span", "", text), cross);
}

/** A square of a frame kind's colour. @param {number} color */
export function swatch(color) {
  const element = el("i", "swatch");
  element.style.background = `var(--frame-${color})`;
  return element;
}

/** Gives `element` a bar behind its text. @param {HTMLElement} element @param {number} share */
export function withBar(element, share) {
  element.classList.add("bar");
  element.style.setProperty("--share", `${100 * share}%`);
  return element;
}

/**
 * Clears a canvas and gives it a pixel for each pixel of the screen. Drawing is in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function blankCanvas(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * Follows the pointer until it is released, wherever it goes.
 * @param {HTMLElement} element
 * @param {PointerEvent} press
 * @param {(event: PointerEvent, released: boolean) => void} follow
 */
export function drag(element, press, follow) {
  press.preventDefault();
  element.setPointerCapture(press.pointerId);
  element.onpointermove = (event) => follow(event, false);
  element.onpointerup = element.onpointercancel = (event) => {
    element.onpointermove = element.onpointerup = element.onpointercancel = null;
    follow(event, true);
  };
}

/**
 * Runs the action that is listed for a pressed key. The browser keeps the combinations that are not
 * listed as `Ctrl+ArrowUp` or `Shift+ArrowUp` is.
 * @param {HTMLElement} element
 * @param {Record<string, () => void>} actions
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const typing = event.target !== element && isField(event.target);
    if (typing || event.altKey) return;
    let key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.ctrlKey || event.metaKey) key = `Ctrl+${key}`;
    if (event.shiftKey && Object.hasOwn(actions, `Shift+${key}`)) key = `Shift+${key}`;
    if (!Object.hasOwn(actions, key)) return;
    event.preventDefault();
    event.stopPropagation();
    actions[key]();
  });
}

/** A menu needs only the keys that no shortcut has. @param {EventTarget | null} target */
function isField(target) {
  return target instanceof Element && target.closest("input, dialog") !== null;
}
