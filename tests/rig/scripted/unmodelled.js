// The scripted extension refuses what it does not model, so that no test passes for want of a behaviour.

export function unmodelled(what) {
  throw new Error(`The scripted extension does not model ${what}. Test that in Chromium, under tests/browser.`);
}

export function refuseOtherKeys(object, known, kind) {
  for (const key of Object.keys(object)) if (!known.includes(key)) unmodelled(`the ${kind} \`${key}\``);
}

/** Makes reading any of `names` throw, where it would otherwise give undefined. */
export function withUnmodelled(object, names) {
  for (const name of names) Object.defineProperty(object, name, { get: () => unmodelled(`\`${name}\``) });
  return object;
}
