// Opens a file in speedscope, and prints each profile's name and "Sandwich" table as JSON.

import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { launch } from "../../../../flamegraph/viewer/test/browser.js";

const [application, file] = process.argv.slice(2);
const bytes = readFileSync(file);
// This is how speedscope's own command hands a file to the page.
writeFileSync(`${file}.js`, `speedscope.loadFileFromBase64("p.json", "${bytes.toString("base64")}")`);

const browser = await launch();
try {
  const page = await browser.newPage({ offline: true });
  page.setDefaultTimeout(120_000);
  await page.goto(`${pathToFileURL(application)}#localProfilePath=${file}.js`);
  await page.getByText("Sandwich").click();
  const tables = [];
  const count = JSON.parse(bytes.toString()).profiles.length;
  for (let number = 1; number <= count; number++) {
    const title = page.getByText(`(${number}/${count})`).locator("..");
    await title.waitFor();
    await page.locator("td:visible").first().waitFor();
    const rows = await page.locator("tr:has(td):visible").all();
    tables.push({
      title: await title.innerText(),
      rows: await Promise.all(rows.map((row) => row.locator("td").allInnerTexts())),
    });
    await page.keyboard.press("n");
  }
  console.log(JSON.stringify(tables));
} finally {
  await browser.close();
}
