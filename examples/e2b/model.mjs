// A scripted stand-in for a model, so that the example needs no account. It guesses a column's name,
// looks when that fails, and tries again. Replace `reply` with a call to your provider.
const sum = (column) => `python3 - <<'END'
import collections, csv
sums = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    sums[row["region"]] += int(row["${column}"])
print(*sums.most_common(1)[0])
END`;

export async function reply(messages) {
  const { role, exitCode, output } = messages.at(-1);

  if (role === 'user') return { role: 'assistant', command: sum('amount') };
  if (exitCode) return { role: 'assistant', command: 'head -1 sales.csv' };
  if (output.includes(',')) return { role: 'assistant', command: sum(output.trim().split(',')[1]) };

  const [region, total] = output.trim().split(' ');
  return { role: 'assistant', text: `The ${region} sold most: ${total}.` };
}
