from datetime import datetime


def quarter():
    return (datetime.utcnow().month + 2) // 3
