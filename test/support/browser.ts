export { launchBrowser } from '../../scripts/src/browser';

/** Opens a page of the Temporal UI, by way of the sign-in that it leads to. */
export async function signInAt(page, url: string, token: string) {
  await page.goto(url);
  await page.getByLabel('API token').fill(token);
  await page.keyboard.press('Enter');
  await page.waitForURL(/\/temporal\//);
}

/** On the Temporal UI's form for that. */
export async function startInTemporalUi(page, id: string, type: string, input: object) {
  await page.locator('#workflowId').fill(id);
  await page.locator('#taskQueue').fill('beachhead');
  await page.locator('#workflowType').fill(type);
  await page.locator('.cm-content').first().fill(JSON.stringify(input));
  // The form moves as it reformats the JSON and finds the worker, and a click meanwhile would miss.
  await page.locator('#workflowId').focus();
  await page
    .locator('.cm-line')
    .nth(Object.keys(input).length + 1)
    .waitFor();
  await page.getByText('Task Queue is Active').waitFor();
  await page.getByTestId('start-workflow-button').click();
}
