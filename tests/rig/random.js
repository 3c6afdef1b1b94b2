// Seeded choices.

export function seeded(seed) {
  let state = (seed % 2_147_483_646) + 1;
  const random = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  random();
  return { random, pick: (choices) => choices[Math.floor(random() * choices.length)] };
}
