"""What clients and providers call their special folders, by language.

Case, accents and punctuation are ignored when these are matched. A wrong name under JUNK would
teach good mail as spam, so a name that may mean anything else belongs under DOUBTFUL.
"""

# IMAP and Maildir never translate it, but exports do.
INBOX = """
inbox, posteingang, boîte de réception, recibidos, bandeja de entrada, posta in arrivo, postvak in,
caixa de entrada, inkorg, inkorgen, indbakke, innboks, saapuneet, postilaatikko, odebrane,
doručená pošta, beérkező levelek, входящие, вхідні, εισερχόμενα, gelen kutusu, 收件箱, 收件匣,
受信トレイ, 받은편지함
"""

JUNK = """
junk, spam, junk mail, junk e-mail, junk email, junkmail, bulk, bulk mail, spam mail, spambox,
spamverdacht, unerwünscht, unerwünschte e-mails, courrier indésirable, courriers indésirables,
indésirables, indésirable, éléments indésirables, pourriel, pourriels, correo no deseado,
no deseado, no deseados, correo basura, posta indesiderata, indesiderata, indesiderate,
ongewenste e-mail, ongewenst, ongewenste berichten, ongewenste post, lixo eletrônico,
lixo electrónico, e-mail de lixo, e-mail indesejado, correio não solicitado, indesejado,
correu brossa, correu no desitjat, correo lixo, correo non desexado, zabor-posta, skräppost,
skräp, uønsket mail, uønsket post, uønsket e-mail, uønsket e-post, uønsket, søppelpost,
useriøs e-post, ruslpóstur, roskaposti, roskapostit, rämpspost, rämps, mēstules,
nevēlamais e-pasts, surogātpasts, šlamštas, brukalas, nepageidaujamas el. paštas,
wiadomości-śmieci, niechciane, niechciana poczta, nevyžádaná pošta, nevyžádaná,
nevyžiadaná pošta, levélszemét, kéretlen levelek, e-mail nedorit, mesaje nedorite,
mesaje nesolicitate, neželjena pošta, neželjena e-pošta, bezvrijedna e-pošta, neželena pošta,
neželena e-pošta, vsiljena pošta, непожељна пошта, нежељена пошта, непожељне, нежелана поща,
нежелан имейл, спам, нежелательная почта, небажана пошта, ανεπιθύμητα, ανεπιθύμητη αλληλογραφία,
istenmeyen, istenmeyen e-posta, gereksiz, gereksiz e-posta, önemsiz, önemsiz e-posta, דואר זבל,
ספאם, البريد العشوائي, الرسائل العشوائية, الرسائل غير المرغوب فيها, بريد غير هام,
البريد الإلكتروني غير الهام, البريد غير الهام, هرزنامه, स्पैम, जंक ईमेल, जंक मेल, স্প্যাম, ஸ்பேம், สแปม,
จดหมายขยะ, อีเมลขยะ, thư rác, email rác, email sampah, surat sampah, e-mel remeh, mel remeh,
垃圾邮件, 垃圾郵件, 垃圾電郵, 垃圾信件, 垃圾信件匣, 垃圾信, 迷惑メール, 迷惑メールフォルダ,
スパム, 스팸, 스팸함, 스팸메일함, 스팸편지함, 정크 메일, 정크
"""

# The last line is where servers keep expunged mail, as Dovecot's lazy_expunge does.
TRASH = """
trash, bin, deleted, deleted items, deleted messages, deleted mail, trash can, recycle bin,
wastebasket, papierkorb, gelöscht, gelöschte elemente, gelöschte objekte, gelöschte nachrichten,
mülleimer, corbeille, éléments supprimés, messages supprimés, supprimés, poubelle, papelera,
elementos eliminados, elementos borrados, mensajes eliminados, eliminados, borrados, basura,
cestino, posta eliminata, elementi eliminati, eliminata, prullenbak, prullenmand,
verwijderde items, verwijderde berichten, verwijderd, lixeira, lixo, caixote do lixo, reciclagem,
itens excluídos, itens eliminados, itens apagados, excluídos, paperera, elements suprimits,
papeleira, zakarrontzia, papperskorg, papperskorgen, borttaget, borttagna objekt, borttagna,
papirkurv, papirkurven, slettet post, slettet, slettede elementer, slettede beskeder, rusl,
ruslafata, roskakori, poistetut, prügikast, praht, kustutatud üksused, kustutatud, miskaste,
atkritne, izdzēstie vienumi, šiukšliadėžė, šiukšlinė, panaikinti elementai, kosz, usunięte,
elementy usunięte, usunięte wiadomości, koš, odstraněná pošta, odstraněné položky, smazané, kôš,
odstránené položky, vymazané správy, kuka, lomtár, törölt elemek, coș de gunoi, gunoi,
elemente șterse, articole șterse, smeće, otpad, izbrisane stavke, izbrisano, smetnjak, smeti,
отпад, смеће, избрисане ставке, кошче, изтрити, корзина, удаленные, кошик, смітник, видалені,
сметніца, жойылғандар, κάδος απορριμμάτων, κάδος, απορρίμματα, διαγραμμένα, çöp kutusu, çöp,
çöp sepeti, silinmiş öğeler, silinenler, אשפה, פריטים שנמחקו, سلة المهملات, المهملات,
العناصر المحذوفة, سطل زباله, حذف‌شده‌ها, موارد حذف شده, ट्रैश, हटाए गए आइटम, ট্র্যাশ, ถังขยะ,
รายการที่ถูกลบ, รายการที่ลบ, thùng rác, mục đã xóa, sampah, tong sampah, item terhapus, item dipadam,
pesan terhapus, 已删除, 已删除邮件, 已删除项目, 垃圾箱, 垃圾桶, 废纸篓, 废件箱, 回收站, 已刪除,
已刪除郵件, 已刪除項目, 刪除的郵件, ゴミ箱, ごみ箱, 削除済みアイテム, 削除済み, 휴지통,
지운 편지함, 삭제된 항목,
expunged, expunge, lazy expunge, recoverable items
"""

# All that the user wrote and has not sent: drafts, the outbox, templates and notes.
DRAFTS = """
drafts, draft, templates, outbox, unsent, unsent messages, postponed, scheduled, notes, entwürfe,
entwurf, vorlagen, postausgang, notizen, brouillons, modèles, boîte d'envoi, borradores,
borrador, plantillas, bandeja de salida, bozze, modelli, posta in uscita, concepten, sjablonen,
postvak uit, rascunhos, modelos, caixa de saída, esborranys, zirriborroak, utkast, mallar,
utkorg, utkorgen, kladder, kladd, skabeloner, udbakke, maler, utboks, drög, luonnokset, lähtevät,
mustandid, melnraksti, juodraščiai, wersje robocze, kopie robocze, robocze, szkice, szablony,
skrzynka nadawcza, koncepty, rozepsané, šablony, pošta k odeslání, piszkozatok, vázlatok,
sablonok, postázandó üzenetek, ciorne, schițe, mesaje nefinalizate, skice, nacrti, osnutki,
нацрти, недовршене, чернови, черновики, шаблоны, исходящие, чернетки, шаблони, вихідні,
чарнавікі, πρόχειρα, εξερχόμενα, taslaklar, taslak, şablonlar, giden kutusu, טיוטות, דואר יוצא,
المسودات, مسودات, علبة الصادر, پیش‌نویس‌ها, ड्राफ़्ट, ड्राफ्ट, খসড়া, ร่างจดหมาย, แบบร่าง, ฉบับร่าง,
thư nháp, bản thảo, draf, kotak keluar, 草稿, 草稿箱, 草稿夹, 草稿匣, 发件箱, 寄件匣, 模板,
下書き, 送信トレイ, テンプレート, 임시보관함, 보낼 편지함
"""

SENT = """
sent, sent items, sent messages, sent mail, sentmail, gesendet, gesendete elemente,
gesendete objekte, gesendete nachrichten, envoyés, éléments envoyés, messages envoyés, enviados,
enviado, elementos enviados, mensajes enviados, posta inviata, inviata, inviati, verzonden,
verzonden items, verzonden berichten, itens enviados, e-mails enviados, correio enviado,
enviadas, enviats, elements enviats, bidalitakoak, skickat, skickade, skickade objekt, sendt,
sendt post, sendte elementer, sendte mails, sendt e-post, lähetetyt, saadetud, saadetud kirjad,
nosūtītie, nosūtītie vienumi, išsiųsti, išsiųsti laiškai, wysłane, elementy wysłane,
odeslaná pošta, odeslané, odoslaná pošta, odoslané, elküldött elemek, elküldött levelek,
elküldött, trimise, elemente trimise, mesaje trimise, poslano, poslana pošta, poslane stavke,
poslato, послато, послате, изпратени, изпратена поща, отправленные, надіслані, відправлені,
адпраўленыя, απεσταλμένα, gönderilmiş öğeler, gönderilmiş postalar, gönderilenler, gönderilmiş,
פריטים שנשלחו, דואר שנשלח, נשלח, العناصر المرسلة, البريد المرسل, المرسلة, ارسال شده,
موارد ارسال شده, भेजे गए आइटम, भेजे गए मेल, भेजे गए, প্রেরিত, ส่งแล้ว, จดหมายที่ส่งแล้ว, รายการที่ถูกส่ง, đã gửi,
thư đã gửi, mục đã gửi, terkirim, item terkirim, surat terkirim, item dihantar, 已发送,
已发送邮件, 已发邮件, 已傳送, 寄件備份, 寄件備份匣, 送信済み, 送信済みメール, 送信済みアイテム,
送信済みトレイ, 보낸편지함, 보낸메일함
"""

ARCHIVE = """
archive, archives, archived, archiv, archiviert, archivo, archivos, archivados, archivio,
archivi, archief, archieven, arquivo, arquivo morto, arquivados, arxiu, arkiv, arkisto, arhiiv,
arhīvs, archyvas, archiwum, archívum, arhivă, arhiv, архив, архивы, архива, архів, αρχειοθέτηση,
arşiv, ארכיון, الأرشيف, أرشيف, بایگانی, संग्रह, เก็บถาวร, lưu trữ, arsip, arkib, 存档, 归档, 封存,
アーカイブ, 보관함
"""

ALL_MAIL = """
all mail, allmail, all, all messages, all mail including spam and trash, alle nachrichten,
alle e-mails, alle mails, tous les messages, todos, todos los mensajes, todo el correo,
tutti i messaggi, tutta la posta, alle e-mail, alle berichten, todos os e-mails, todo o correio,
tots els missatges, alla mail, all e-post, kaikki viestit, kõik kirjad, visas vēstules,
visi laiškai, wszystkie, všechny zprávy, všetky správy, összes levél, toate mesajele, sva pošta,
vsa pošta, сва пошта, цялата поща, вся почта, уся пошта, вся пошта, όλα τα μηνύματα,
tüm postalar, כל הדואר, كل البريد, همه ایمیل‌ها, सभी मेल, จดหมายทั้งหมด, อีเมลทั้งหมด, tất cả thư,
semua email, semua mel, 所有邮件, 全部郵件, 所有郵件, すべてのメール, 전체보관함
"""

# "Important" alone is more often a folder of the user's own. Under [Gmail] it is a view.
VIEW = """
starred, flagged, virtual, labels, markiert, suivis, destacados, speciali, met ster, com estrela,
stjärnmärkt, oznaczone gwiazdką, помеченные, із зірочкою, yıldızlı, 已加星标, 已加星號,
スター付き, 별표편지함
"""

# Mail that a provider or a filter has set aside, without calling it spam.
DOUBTFUL = """
quarantine, quarantäne, quarantaine, cuarentena, quarantena, quarentena, карантин, blocked,
blacklist, blocklist, unwanted, rejected, suspect, suspicious, unsure, phishing, scam, scams,
virus, viruses, infected, unbekannt, werbung, reclame, śmieci, garbage, rubbish, 广告邮件,
病毒文件夹
"""
