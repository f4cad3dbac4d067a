import unittest
from datetime import date

import backups
import invoices
import notices
import reports
import shifts


class SampleTest(unittest.TestCase):
    def test_every_module_can_tell_the_time(self):
        self.assertRegex(backups.backup_name(), r"^backup-\d{8}\.tar$")
        self.assertGreater(invoices.due_date(), date.today())
        self.assertRegex(notices.copyright_line(), r"^\(c\) \d{4}$")
        self.assertIn(reports.quarter(), range(1, 5))
        self.assertIn(shifts.shift(), ["day", "night"])
